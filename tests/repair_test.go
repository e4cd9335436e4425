package tests

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestAFlippedBitInTheLogRunsNoCommandAgain(t *testing.T) {
	site, _ := newBackupSite(t)
	site.Config["recovery"] = rig.Object{"unknown": "continue"}
	host, harmed := begin(site, rig.Shell("echo ran >> effects"), scripted.Say("Done."), scripted.Say("Later."))
	harmed.Await("idle")
	later := site.NewSession()
	later.Prompt("Go.")
	later.Await("idle")

	logs, err := filepath.Glob(filepath.Join(site.Data, "journal", "*.log"))
	rig.Must(t, err)
	path := slices.Max(logs)
	content := readFile(t, path)
	at := bytes.Index(content, []byte("echo ran"))
	log, err := os.OpenFile(path, os.O_WRONLY, 0)
	rig.Must(t, err)
	_, err = log.WriteAt([]byte{content[at] ^ 1}, int64(at))
	rig.Must(t, err)
	rig.Must(t, log.Close())
	rig.Contains(t, site.Troupe("verify").Exits(1).Stdout(), filepath.Base(path))
	rig.Contains(t, site.Troupe("repair").Exits(1).Stderr(), "in use")
	host.Kill()

	damaged := readFile(t, path)
	for _, command := range []string{"serve", "verify"} {
		rig.Contains(t, site.Troupe(command).Exits(1).Stderr(), filepath.Base(path), "troupe repair")
	}
	rig.Contains(t, site.Troupe("repair").Exits(0).Stdout(), "Lost: "+harmed.ID, "Stopped: "+harmed.ID, "Salvaged 2 sessions")
	kept, err := filepath.Glob(filepath.Join(site.Data, "damaged-*", "journal", filepath.Base(path)))
	rig.Must(t, err)
	rig.Equal(t, "the damaged log is kept", bytes.Equal(readFile(t, kept[0]), damaged), true)
	site.Troupe("verify").Exits(0)

	site.Serve()
	harmed.Await("unknown")
	later.AwaitHistory("user: Go. | Later. | succeeded")
	rig.Equal(t, "the effects", site.Read("effects"), "ran\n")
}

func TestAFolderThatHasLostFilesIsNotTakenForANewOne(t *testing.T) {
	site := newSite(t)
	site.UseSingleNode("a node's data folder cannot be read alone")
	host := site.Serve()
	id := site.NewSession().ID
	host.Stop()
	refuses := func(advice string) {
		t.Helper()
		for _, line := range []string{"serve --port=0", "session list", "verify"} {
			rig.Contains(t, site.Troupe(strings.Fields(line)...).Exits(1).Stderr(), "damaged", advice)
		}
	}

	format := filepath.Join(site.Data, "format")
	version := readFile(t, format)
	rig.Must(t, os.Remove(format))
	refuses("write " + strings.TrimSpace(string(version)))
	rig.Must(t, os.WriteFile(format, version, 0o600))
	rig.Contains(t, site.Troupe("session", "list").Exits(0).Stdout(), id)

	journal := filepath.Join(site.Data, "journal")
	rig.Must(t, os.RemoveAll(journal))
	refuses("troupe repair")
	rig.Must(t, os.Mkdir(journal, 0o700))
	refuses("troupe repair")
	rig.Contains(t, site.Troupe("repair").Exits(0).Stdout(), "Salvaged 0 sessions")
	site.Troupe("verify").Exits(0)
}
