//go:build slow

package tests

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

const (
	diskMiB = 128
	// privateMounts is set for a test that has a mount namespace of its own.
	privateMounts = "TROUPE_TEST_PRIVATE_MOUNTS"
)

func TestAFullDisk(t *testing.T) {
	if os.Getenv(privateMounts) == "" {
		t.Parallel()
		rerunWithPrivateMounts(t)
		return
	}
	t.Run("refuses new work until there is room", func(t *testing.T) {
		site, fill, free := siteOnSmallDisk(t)
		site.Serve()
		s := site.NewSession()
		fill()
		awaitReadiness(t, site, http.StatusServiceUnavailable)
		rig.Contains(t, s.Call(http.StatusServiceUnavailable, "POST", "/prompt", rig.Object{"text": "Refused."}).Raw, "disk")
		rig.Equal(t, "the history, still readable", s.History(), "")

		free()
		awaitReadiness(t, site, http.StatusOK)
		site.Model.Expect(scripted.Say("Done."))
		s.Prompt("Go.")
		s.AwaitHistory("user: Go. | Done. | succeeded")
	})
	t.Run("serves reads and deletes after a crash", func(t *testing.T) {
		site, fill, _ := siteOnSmallDisk(t)
		host := site.Serve()
		kept, large := site.NewSession(), site.NewSession()
		kept.Call(http.StatusOK, "POST", "/prompt", rig.Object{"id": "msg_kept", "text": "Kept.", "resume": false})
		storeNoise(large, rig.Object{"resume": false})
		host.Kill()
		fill()
		host = site.Serve()
		rig.Contains(t, kept.Call(http.StatusOK, "GET", "/inbox", nil).Raw, "msg_kept")
		large.Call(http.StatusNoContent, "DELETE", "", nil)
		rig.Contains(t, kept.Call(http.StatusServiceUnavailable, "POST", "/prompt", rig.Object{"text": "Refused."}).Raw, "disk")

		host.Kill()
		fill() // The reserve is gone now.
		rig.Contains(t, site.Troupe("serve").Exits(1).Stderr(), "no space left")
	})
	t.Run("loses nothing to a failed write", func(t *testing.T) {
		site, fill, free := siteOnSmallDisk(t)
		site.Config["limits"] = rig.Object{"min_free_bytes": 0}
		host := site.Serve()
		s := site.NewSession()
		s.Call(http.StatusOK, "POST", "/prompt", rig.Object{"id": "msg_first", "text": "First.", "resume": false})
		fill()
		acknowledged := append(promptUntilRefused(t, site, s), "msg_first")
		if host.Wait() == 0 {
			t.Error("the host exited 0 after a failed write")
		}
		rig.Contains(t, host.Stderr(), "no space left")

		free()
		site.Serve()
		inbox := s.Call(http.StatusOK, "GET", "/inbox", nil).Get("data.#.id").Raw
		for _, id := range acknowledged {
			rig.Equal(t, "copies of "+id, strings.Count(inbox, `"`+id+`"`), 1)
		}
		site.Model.Expect(scripted.Say("Done."))
		next := site.NewSession()
		next.Prompt("Go.")
		next.AwaitHistory("user: Go. | Done. | succeeded")
	})
}

func TestASnapshotDoesNotFillTheDisk(t *testing.T) {
	if os.Getenv(privateMounts) == "" {
		t.Parallel()
		rerunWithPrivateMounts(t)
		return
	}
	site, _, _ := siteOnSmallDisk(t)
	site.AllowAll()
	noise := make([]byte, 4<<20)
	for i := range diskMiB / 4 {
		_, _ = rand.Read(noise)
		site.Write(fmt.Sprint("noise", i), string(noise))
	}
	site.Serve()
	s := site.NewSession()
	rig.Contains(t, s.Run("echo hello"), "hello")
	rig.Contains(t, s.Messages().Raw, "No snapshot was taken", "limits.min_free_bytes")
	packs, _ := filepath.Glob(filepath.Join(site.Env["TROUPE_DATA"], "snapshots", "*.pack"))
	rig.Equal(t, "the packs", len(packs), 0)
	site.Model.Expect(scripted.Say("Done."))
	next := site.NewSession()
	next.Prompt("Go.")
	next.AwaitHistory("user: Go. | Done. | succeeded")
}

// promptUntilRefused uses up whatever space the journal had set aside.
func promptUntilRefused(t *testing.T, site *rig.Site, s rig.Session) (acknowledged []string) {
	noise := make([]byte, 1<<20)
	for i := range diskMiB {
		_, _ = rand.Read(noise)
		id := fmt.Sprint("msg_", i)
		reply, err := site.Try("POST", "/api/session/"+s.ID+"/prompt",
			rig.Object{"id": id, "text": base64.StdEncoding.EncodeToString(noise), "resume": false})
		if err != nil || reply.Status == http.StatusServiceUnavailable {
			return acknowledged
		}
		rig.Equal(t, "the status", reply.Status, http.StatusOK)
		acknowledged = append(acknowledged, id)
	}
	t.Fatal("more was acknowledged than the disk holds")
	return nil
}

func siteOnSmallDisk(t *testing.T) (site *rig.Site, fill, free func()) {
	disk := t.TempDir()
	rig.Must(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, fmt.Sprintf("size=%dm", diskMiB)))
	t.Cleanup(func() { rig.Must(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	site = rig.New(t)
	site.UseSingleNode("each node has a disk of its own")
	site.Env["TROUPE_DATA"] = filepath.Join(disk, "data")
	ballast := filepath.Join(disk, "ballast")
	fill = func() {
		if err := os.WriteFile(ballast, make([]byte, diskMiB<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("the disk did not fill: %v", err)
		}
	}
	return site, fill, func() { rig.Must(t, os.Remove(ballast)) }
}

// rerunWithPrivateMounts runs t again in a mount namespace of its own, and takes on its result.
func rerunWithPrivateMounts(t *testing.T) {
	rig.DependOnSources()
	flags := "-rm"
	if os.Geteuid() == 0 {
		flags = "-m"
	}
	if out, err := exec.Command("unshare", flags, "mount", "-t", "tmpfs", "tmpfs", t.TempDir()).CombinedOutput(); err != nil {
		t.Skipf("this test needs a private mount namespace: %v: %s", err, out)
	}
	args := []string{flags, os.Args[0], "-test.v", "-test.run=^" + t.Name() + "$"}
	for _, name := range []string{"test.parallel", "three-nodes"} {
		args = append(args, "-"+name+"="+flag.Lookup(name).Value.String())
	}
	cmd := exec.CommandContext(t.Context(), "unshare", args...)
	cmd.Env = append(os.Environ(), privateMounts+"=1", "TROUPE_BINARY="+rig.Binary())
	out, err := cmd.CombinedOutput()
	switch {
	case err != nil:
		t.Fatalf("%v\n%s", err, out)
	case strings.Contains(string(out), "--- SKIP: "):
		t.Skipf("the test was skipped, at least in part:\n%s", out)
	case !strings.Contains(string(out), "--- PASS: "+t.Name()+" "):
		t.Fatalf("the test did not run:\n%s", out)
	}
}
