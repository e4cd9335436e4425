package tests

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/golang/snappy"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func newBackupSite(t *testing.T) (site *rig.Site, file string) {
	t.Helper()
	site = newSite(t)
	site.UseSingleNode("tests/cluster restores a cluster")
	return site, filepath.Join(site.Home, "troupe.backup")
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	rig.Must(t, err)
	return content
}

func TestABackupWhileServingComesBackAndRepeatsNoEffect(t *testing.T) {
	site, file := newBackupSite(t)
	key := "key-" + rand.Text()
	site.Config["providers"] = rig.Object{"test": rig.Object{"settings": rig.Object{"baseURL": site.Model.URL, "apiKey": key}}}
	site.Config["recovery"] = rig.Object{"unknown": "continue"}
	host := site.Serve()
	fixed, check := site.NewSession(), site.ExpectFix()
	fixed.Call(http.StatusOK, "POST", "/prompt", rig.Object{"id": "msg_fix", "text": "Fix."})
	fixed.AwaitHistory(rig.FixHistory)
	check()
	// At the backup the model is still thinking. Its call runs afterwards.
	call, thought := rig.Shell("echo ran >> effects"), make(chan struct{})
	call.Text, call.Hold = []string{"Hm."}, thought
	site.Model.Expect(call, scripted.Say("Done."))
	busy := site.NewSession()
	busy.Prompt("Go.")
	site.Model.Await(6)

	rig.Contains(t, site.Troupe("backup", "--server", host.URL, file).Exits(0).Stdout(), "Saved 2 sessions")
	rig.Contains(t, site.Troupe("verify", "--server", host.URL).Exits(0).Stdout(), "Verified 2 sessions")
	close(thought)
	rig.Contains(t, busy.Await("idle").Get("reason").Str, "succeeded")
	rig.Contains(t, site.Troupe("restore", "--replace", file).Exits(1).Stderr(), "in use")
	host.Stop()
	rig.Contains(t, site.Troupe("restore", file).Exits(1).Stderr(), "--replace")

	_, packed, _ := bytes.Cut(readFile(t, file), []byte("\n"))
	content, err := io.ReadAll(snappy.NewReader(bytes.NewReader(packed)))
	rig.Must(t, err)
	for text, want := range map[string]bool{"Fixed.": true, key: false, site.Env["OPENCODE_PASSWORD"]: false} {
		rig.Equal(t, "the backup holds "+text, bytes.Contains(content, []byte(text)), want)
	}
	dir, cut := filepath.Join(site.Home, "restored"), file+".cut"
	rig.Must(t, os.WriteFile(cut, readFile(t, file)[:len(packed)], 0o600))
	rig.Contains(t, site.Troupe("verify", cut).Exits(1).Stderr(), "cut off")
	rig.Contains(t, site.Troupe("restore", "--data", dir, cut).Exits(1).Stderr(), "cut off")
	rig.Contains(t, site.Troupe("restore", "--data", dir, file).Exits(0).Stdout(), "Restored 2 sessions", "1 session had work under way")

	site.Serve("--data", dir)
	rig.Contains(t, busy.Await("unknown").Get("reason").Str, "restored from a backup")
	fixed.AwaitHistory(rig.FixHistory)
	fixed.Call(http.StatusOK, "POST", "/revert/stage", rig.Object{"messageID": "msg_fix", "files": true})
	rig.Contains(t, site.Read("add.sh"), "$1 - $2")
	site.Model.Expect(scripted.Say("Checked."))
	site.Troupe("session", "resume", "--data", dir, busy.ID).Exits(0)
	rig.Contains(t, string(site.Model.Await(8).Body), "restored from a backup")
	busy.Await("idle")
	rig.Equal(t, "the effects", site.Read("effects"), "ran\n")
}

func TestABackupOfFormat1IsRestored(t *testing.T) {
	site, _ := newBackupSite(t)
	file := filepath.Join(rig.ModuleRoot(), "internal", "ops", "backup", "testdata", "format-1.backup")
	rig.Contains(t, site.Troupe("restore", file).Exits(0).Stdout(), "Restored 2 sessions")
	rig.Contains(t, site.Troupe("verify").Exits(0).Stdout(), "Verified 2 sessions")
	site.Serve()
	site.Session("ses_done").AwaitHistory("user: Edit. | shell completed | Edited. | succeeded")
	site.Session("ses_busy").Await("unknown")
	packs, err := filepath.Glob(filepath.Join(site.Data, "snapshots", "*.pack"))
	rig.Must(t, err)
	rig.Equal(t, "the workspaces with snapshots", len(packs), 1)
	rig.Contains(t, string(readFile(t, packs[0])), "troupe snapshots 1\n", "changed\n")
}

// storeNoise gives a session input that no disk can compress, and returns it.
func storeNoise(s rig.Session, body rig.Object) string {
	noise := make([]byte, 1<<20)
	_, _ = rand.Read(noise)
	body["text"] = base64.StdEncoding.EncodeToString(noise)
	s.Call(http.StatusOK, "POST", "/prompt", body)
	return body["text"].(string)
}

func tables(t *testing.T, site *rig.Site) []string {
	paths, err := filepath.Glob(filepath.Join(site.Data, "journal", "*.sst"))
	rig.Must(t, err)
	return paths
}

func TestAFlippedBitHarmsOneSession(t *testing.T) {
	site, file := newBackupSite(t)
	host, sound := begin(site, scripted.Say("Done."), scripted.Say("Done."))
	sound.Await("idle")
	harmed := site.NewSession()
	noise := storeNoise(harmed, rig.Object{"resume": false})
	host.Stop()
	for _, path := range tables(t, site) {
		table := readFile(t, path)
		// This is early in a chunk of the blob that has all but the first 64 KiB. Pebble tries
		// each bit before it, at every read.
		if i := bytes.Index(table, []byte(noise[(64+512)<<10+64:][:16])); i >= 0 {
			table[i] ^= 1
			rig.Must(t, os.WriteFile(path, table, 0o600))
		}
	}

	host = site.Serve()
	named := site.Troupe("verify").Exits(1).Stdout()
	rig.Contains(t, named, harmed.ID)
	rig.Equal(t, "the sound session is named", strings.Contains(named, sound.ID), false)
	harmed.Call(http.StatusInternalServerError, "GET", "/inbox", nil)
	sound.Prompt("Again.")
	sound.Await("idle")
	rig.Contains(t, site.Troupe("backup", file).Exits(1).Stderr(), harmed.ID, "NOT in the backup")
	host.Kill()
	rig.Contains(t, site.Troupe("repair").Exits(0).Stdout(), "Lost: "+harmed.ID)
	site.Troupe("verify").Exits(0)

	rig.Contains(t, site.Troupe("restore", "--replace", file).Exits(0).Stdout(), "The earlier data is in")
	site.Serve()
	site.OnlySession().AwaitHistory("user: Go. | Done. | succeeded | user: Again. | Done. | succeeded")
}

func TestRetentionFreesTheDisk(t *testing.T) {
	site, _ := newBackupSite(t)
	site.AskFor("shell")
	host, waiting := begin(site, rig.Shell("true"), scripted.Say("Done."))
	waiting.Await("waiting")
	old := site.NewSession()
	size := int64(len(storeNoise(old, rig.Object{})))
	old.Await("idle")
	host.Stop()
	stored := func() (total int64) {
		for _, path := range tables(t, site) {
			if info, err := os.Stat(path); err == nil {
				total += info.Size()
			}
		}
		return total
	}
	rig.Equal(t, "the session is on disk", stored() > size/2, true)

	site.Config["retention"] = rig.Object{"max_age": 1}
	site.Serve()
	rig.Until(t, "only the waiting session is left", func() bool {
		return site.Call(http.StatusOK, "GET", "/api/session", nil).Get("data.#.id").Raw == `["`+waiting.ID+`"]`
	})
	rig.Until(t, "the space is free", func() bool { return stored() < size/4 })
}

// Unlike TestAFullDisk, this needs no mount.
func TestANearlyFullDiskRefusesWorkButNoBackup(t *testing.T) {
	site, file := newBackupSite(t)
	host := site.Serve()
	s := site.NewSession()
	host.Stop()
	site.Config["limits"] = rig.Object{"min_free_bytes": 1 << 50}
	site.Serve()
	rig.Contains(t, s.Call(http.StatusServiceUnavailable, "POST", "/prompt", rig.Object{"text": "Refused."}).Raw, "nearly full")
	site.Call(http.StatusServiceUnavailable, "GET", "/readyz", nil)
	site.Troupe("backup", file).Exits(0)
	s.Call(http.StatusNoContent, "DELETE", "", nil)
}
