package process

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// allEscapes returns one script that tries the escapes that this system can
// follow, less the one named, and how many they are.
func allEscapes(except string) (script string, n int) {
	var b strings.Builder
	for _, escape := range escapes {
		if escape.name != except && (!escape.linuxOnly || runtime.GOOS == "linux") {
			fmt.Fprintf(&b, "(%s) &\n", escape.script)
			n++
		}
	}
	return b.String(), n
}

// settled waits until a watchdog has come as far as ignoring signals.
func settled(t *testing.T, watchdog identity) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("needs /proc")
	}
	eventually(t, "the watchdog ignores TERM", func() bool {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", watchdog.pid))
		_, rest, _ := strings.Cut(string(status), "SigIgn:")
		var ignored uint64
		_, _ = fmt.Sscanf(rest, "%x", &ignored)
		return ignored&(1<<(syscall.SIGTERM-1)) != 0
	})
}

func TestWatchdogEndsTheTreesOfAKilledHost(t *testing.T) {
	inBothModes(t, func(t *testing.T, o Options) {
		script, n := allEscapes("")
		h := newHost(t, o, script)
		watchdog := identify(t, h.ask(t, "start"))
		left := append(recorded(t, h.dir, n), watchdog)
		settled(t, watchdog)
		watchdog.signal(syscall.SIGINT, syscall.SIGTERM)
		if h.ask(t, "") != watchdog.pid {
			t.Error("the watchdog heeded a signal")
		}
		h.crash(t)
		eventually(t, "all are gone", func() bool { return !anyRunning(left) && !exists(ownCgroup().path(h.name)) })
	})
}

func TestWatchdogNeedsNoNoticeOfATree(t *testing.T) {
	inBothModes(t, func(t *testing.T, o Options) {
		m, dir := newManager(t, o), t.TempDir()
		_, root := start(t, m, sh(dir, stay, nil))
		left := recorded(t, dir, 1)
		// To the watchdog, this is a host that died between fork and notice.
		m.watchdog.remove(root.id)
		m.watchdog.lifeline.Close()
		eventually(t, "the tree is gone", func() bool { return !anyRunning(left) })
	})
}

func TestWatchdogIsRestartedFromAReplacedBinary(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs /proc")
	}
	inBothModes(t, func(t *testing.T, o Options) {
		binary := filepath.Join(t.TempDir(), "host")
		script, n := allEscapes("")
		h := newHost(t, o, script, func(cmd *exec.Cmd) {
			must(t, exec.Command("cp", cmd.Path, binary).Run())
			cmd.Path = binary
		})
		first := identify(t, h.ask(t, "start"))
		left := recorded(t, h.dir, n)
		must(t, os.Remove(binary))
		must(t, os.WriteFile(binary, []byte("#!/bin/sh\n"), 0o700))
		first.signal(syscall.SIGKILL)
		eventually(t, "there is a new watchdog", func() bool { return h.ask(t, "") != first.pid })
		h.crash(t)
		eventually(t, "all are gone", func() bool { return !anyRunning(left) })
	})
}

func TestWatchdogHoldsNothingOfTheHosts(t *testing.T) {
	r, w, err := os.Pipe()
	must(t, err)
	defer r.Close()
	h := newHost(t, Options{}, "true", func(cmd *exec.Cmd) { cmd.Stderr, cmd.ExtraFiles = w, []*os.File{w} })
	w.Close()
	watchdog := identify(t, h.ask(t, "start"))
	settled(t, watchdog)
	watchdog.signal(syscall.SIGSTOP)
	h.crash(t)
	for _, pipe := range []*os.File{r, h.out.(*os.File)} {
		must(t, pipe.SetReadDeadline(time.Now().Add(testTimeout)))
		_, err := io.ReadAll(pipe)
		must(t, err)
	}
	watchdog.signal(syscall.SIGCONT)
	eventually(t, "the watchdog is done", func() bool { return !watchdog.running() })
}

func TestStalledWatchdogIsReplaced(t *testing.T) {
	m := newManager(t, Options{})
	start(t, m, sh("", "true", nil))
	stalled := identify(t, m.watchdog.cmd.Process.Pid)
	stalled.signal(syscall.SIGSTOP)
	eventually(t, "it is killed", func() bool {
		for range 1000 {
			m.watchdog.remove(identity{1 << 30, 1 << 60})
		}
		return !stalled.running()
	})
}

func TestReapFindsATreeByItsMarker(t *testing.T) {
	inBothModes(t, func(t *testing.T, o Options) {
		except := ""
		if o.NoCgroup {
			except = "no labels, orphan" // Only its session gives it away.
		}
		script, n := allEscapes(except)
		h := newHost(t, o, script)
		watchdog := identify(t, h.ask(t, "start"))
		left := recorded(t, h.dir, n)
		watchdog.signal(syscall.SIGSTOP)
		h.crash(t)
		watchdog.signal(syscall.SIGKILL)

		m := newManager(t, o)
		ended, err := m.Reap(bounded(t), "another", h.marker)
		if err != nil || anyRunning(left) || ended.Killed < n {
			t.Errorf("Reap() = %+v, %v; running: %v", ended, err, anyRunning(left))
		}
		eventually(t, "the cgroup is removed", func() bool { return !exists(ownCgroup().path(h.name)) })
		if ended, err := m.Reap(bounded(t), h.marker); err != nil || ended != (Ended{}) {
			t.Errorf("second Reap() = %+v, %v", ended, err)
		}
	})
}

func TestSweepSparesLiveHosts(t *testing.T) {
	needCgroup(t)
	tree, root := start(t, newManager(t, Options{}), sh("", "true", nil))
	_, err := root.Wait(bounded(t))
	must(t, err)
	abandoned := ownCgroup().path(newHostName())
	_ = os.MkdirAll(filepath.Join(abandoned, "tree"), 0o755) // Any host's sweep may race with it.
	start(t, newManager(t, Options{}), sh("", "true", nil))
	if !exists(string(tree.cgroup)) {
		t.Error("a live host's cgroup was removed")
	}
	eventually(t, "the abandoned cgroup is removed", func() bool { return !exists(abandoned) })
}

func TestOuterTreeIncludesANestedHostsTrees(t *testing.T) {
	inBothModes(t, func(t *testing.T, o Options) {
		m, dir := newManager(t, o), t.TempDir()
		inner := `"$SELF" setsid "$STAY" &`
		c := sh(dir, fmt.Sprintf(`(echo start; sleep 120) | "$SELF" host %t inner "$0"`, o.NoCgroup), nil)
		c.Argv = append(c.Argv, inner)
		tree, _ := start(t, m, c)
		left := recorded(t, dir, 1)
		eventually(t, "it is seen as a member", func() bool {
			members, _ := tree.members.list()
			labels, _ := readLabels(left[0].pid)
			return slices.ContainsFunc(members, func(p proc) bool { return p.identity == left[0] }) &&
				strings.Contains(labels, "/inner "+m.host+"/"+tree.marker)
		})
		m.Hurry()
		tree.Stop()
		if anyRunning(left) || exists(string(tree.cgroup)) {
			t.Error("something outlived Stop")
		}
	})
}

func TestLocateCgroup(t *testing.T) {
	const v1 = "37 36 0:33 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n"
	for _, tt := range []struct {
		membership, mounts string
		want               cgroup
	}{
		{"1:cpu:/x\n0::/\n", v1 + "46 36 0:42 / /cg/unified rw - cgroup2 cgroup2 rw\n", "/cg/unified"},
		{"0::/a/b\n", `46 36 0:42 /a /my\040cg rw shared:9 - cgroup2 none rw`, "/my cg/b"},
		{"0::/ab\n", "46 36 0:42 /a /cg rw - cgroup2 none rw", ""},
		{"0::/../a\n", "46 36 0:42 / /cg rw - cgroup2 none rw", ""},
		{"10:cpu:/\n", "46 36 0:42 / /cg rw - cgroup2 none rw", ""},
		{"0::/\n", v1, ""},
	} {
		if got := locateCgroup(tt.membership, tt.mounts); got != tt.want {
			t.Errorf("%q in %q: got %q, want %q", tt.membership, tt.mounts, got, tt.want)
		}
	}
}
