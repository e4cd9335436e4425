//go:build slow

package tests

import (
	"bytes"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"sync"
	"syscall"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

// hang covers dir with a FUSE mount that nobody serves, so that every system call
// beneath it blocks. The function that it returns uncovers dir, and fails those calls.
func hang(t *testing.T, dir string) (mend func()) {
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil {
		t.Skipf("a mount that hangs is not tested: %v", err)
	}
	options := fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", device.Fd())
	if err := syscall.Mount("unserved", dir, "fuse", 0, options); err != nil {
		t.Skipf("a mount that hangs is not tested: %v", err)
	}
	mend = sync.OnceFunc(func() {
		rig.Must(t, syscall.Unmount(dir, syscall.MNT_DETACH))
		rig.Must(t, device.Close())
	})
	t.Cleanup(mend)
	return mend
}

// No request here has a deadline of its own: one that touched the mount would never
// answer, and the rig would time out.
func TestAMountThatHangs(t *testing.T) {
	if os.Getenv(privateMounts) == "" {
		t.Parallel()
		rerunWithPrivateMounts(t)
		return
	}
	t.Run("leaves its sessions under control", func(t *testing.T) {
		t.Parallel()
		site := rig.New(t)
		site.UseSingleNode("only a node that has been asked about the mount knows that it hangs")
		site.Model.Expect(rig.Shell("sleep 600"))
		host := site.Serve()
		s := site.NewSession()
		s.Prompt("Go.")
		rig.Until(t, "the tool runs", func() bool { return sleepers(site) == 1 })
		hang(t, site.Dir)

		site.Call(http.StatusServiceUnavailable, "GET", "/api/vcs/status?location[directory]="+url.QueryEscape(site.Dir), nil)
		rig.Contains(t, s.Status().Raw, "does not answer")
		rig.Contains(t, s.Messages().Raw, "sleep 600")
		rig.Contains(t, site.Call(http.StatusOK, "GET", "/api/project", nil).Raw, site.Dir)
		s.Call(http.StatusOK, "POST", "/interrupt", nil)
		s.Await("idle")
		rig.Equal(t, "the tool's processes", sleepers(site), 0)
		s.Call(http.StatusNoContent, "DELETE", "", nil)
		host.Stop()
	})
	t.Run("holds a turn until it answers again", func(t *testing.T) {
		t.Parallel()
		site := rig.New(t)
		site.UseSingleNode("only a node that has been asked about the mount knows that it hangs")
		gate := make(chan struct{})
		reading := scripted.Run(scripted.Use("read", rig.Object{"path": "add.sh"}))
		reading.Hold = gate
		site.Model.Expect(reading, scripted.Say("Read."))
		site.Serve()
		s := site.NewSession()
		s.Prompt("Go.")
		site.Model.Await(1)
		mend := hang(t, site.Dir)
		site.Call(http.StatusServiceUnavailable, "GET", "/api/vcs/status?location[directory]="+url.QueryEscape(site.Dir), nil)
		close(gate)
		rig.Until(t, "the call is made", func() bool { return s.Count("tool.called") == 1 })
		rig.Contains(t, s.Status().Raw, "does not answer")

		mend()
		s.AwaitHistory("user: Go. | read completed | Read. | succeeded")
	})
	t.Run("is not noticed elsewhere, though it is trusted", testATrustedWorkspaceThatHangs)
	t.Run("fails an attachment from elsewhere", testAnAttachmentThatHangs)
	t.Run("fails a template's shell", testATemplateInAHang)
	t.Run("takes few threads, however many ask", func(t *testing.T) {
		t.Parallel()
		const requests = 300
		site := rig.New(t)
		site.UseSingleNode("it counts one process's threads")
		host := site.Serve()
		s := site.NewSession()
		hang(t, site.Dir)
		var asking sync.WaitGroup
		for i := range requests {
			route := []string{"vcs/status", "agent", "fs/list"}[i%3]
			asking.Go(func() {
				if _, err := site.Try("GET", "/api/"+route+"?location[directory]="+url.QueryEscape(site.Dir), nil); err != nil {
					t.Error(err)
				}
			})
		}
		asking.Wait()
		threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", host.PID()))
		rig.Must(t, err)
		if len(threads) > requests/3 {
			t.Errorf("%d requests have left %d threads", requests, len(threads))
		}
		rig.Until(t, "the first thread, which gets the signals, is not stuck", func() bool {
			status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", host.PID()))
			return err == nil && !bytes.Contains(status, []byte("State:\tD"))
		})
		s.Call(http.StatusOK, "GET", "", nil)
		host.Stop()
	})
}

func testATrustedWorkspaceThatHangs(t *testing.T) {
	t.Parallel()
	site, other := rig.New(t), t.TempDir()
	site.Config["trusted_workspaces"] = []string{other, other + "/**"}
	site.Model.Expect(scripted.Say("Done."))
	hang(t, other)
	site.Serve()
	s := site.NewSession()
	s.Prompt("Go.")
	s.AwaitHistory("user: Go. | Done. | succeeded")
}

func testAnAttachmentThatHangs(t *testing.T) {
	t.Parallel()
	site, other := rig.New(t), t.TempDir()
	site.Serve()
	hang(t, other)
	prompt := rig.Object{"text": "See.", "files": []rig.Object{{"uri": "file://" + other + "/a"}}}
	site.NewSession().Call(http.StatusServiceUnavailable, "POST", "/prompt", prompt)
}

func testATemplateInAHang(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	site.Config["commands"] = rig.Object{"do": rig.Object{"template": "!`echo hi`"}}
	site.Serve()
	s := site.NewSession() // The directory's config is now cached, so the command gets as far as its shell.
	hang(t, site.Dir)
	s.Call(http.StatusServiceUnavailable, "POST", "/command", rig.Object{"name": "do", "text": ""})
	s.Call(http.StatusNoContent, "DELETE", "", nil)
}
