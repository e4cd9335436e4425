package process

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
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

func TestReapOrphansEndsEveryTreeOfADeadOwner(t *testing.T) {
	inBothModes(t, func(t *testing.T, o Options) {
		script, n := allEscapes("")
		h := newHost(t, o, script+"echo $$ >root; mv root written; exec sleep 120")
		left := recorded(t, h.dir, n)
		var pid int
		eventually(t, "the root is known", func() bool {
			text, _ := os.ReadFile(filepath.Join(h.dir, "written"))
			pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
			return pid != 0
		})
		root, _ := Identify(pid)
		h.id.Kill()
		must(t, ReapOrphans(bounded(t), h.id, []ID{root}))
		if _, zombie := Identify(h.id.PID); zombie || anyRunning(left) || root.Running() {
			t.Error("something is left")
		}
		eventually(t, "the cgroup is removed", func() bool { return !exists(ownCgroup().path(h.name)) })
	})
}

func TestReapSparesTheTreesOfALiveOwner(t *testing.T) {
	inBothModes(t, func(t *testing.T, o Options) {
		h := newHost(t, o, stay)
		left := recorded(t, h.dir, 1)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		if ended, err := Reap(ctx, h.marker); err == nil || ended != (Ended{}) || !anyRunning(left) {
			t.Errorf("Reap() = %+v, %v; running: %v", ended, err, anyRunning(left))
		}
		h.crash(t)
		must(t, ReapOrphans(bounded(t), h.id, nil))
	})
}

func TestKillCutsTheGraceShort(t *testing.T) {
	inBothModes(t, func(t *testing.T, o Options) {
		m, dir := newManager(t, o), t.TempDir()
		m.SetGrace(time.Hour)
		script, n := allEscapes("")
		tree, _ := start(t, m, sh(dir, script, nil))
		left := recorded(t, dir, n)
		go tree.Stop()
		tree.Kill()
		if anyRunning(left) {
			t.Error("Kill returned before every process had gone")
		}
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
		left := recorded(t, h.dir, n)
		h.crash(t)

		ended, err := Reap(bounded(t), "another", h.marker)
		if err != nil || anyRunning(left) || ended.Killed < n {
			t.Errorf("Reap() = %+v, %v; running: %v", ended, err, anyRunning(left))
		}
		eventually(t, "the cgroup is removed", func() bool { return !exists(ownCgroup().path(h.name)) })
		if ended, err := Reap(bounded(t), h.marker); err != nil || ended != (Ended{}) {
			t.Errorf("second Reap() = %+v, %v", ended, err)
		}
	})
}

func TestSweepSparesLiveHosts(t *testing.T) {
	needCgroup(t)
	tree, root := start(t, newManager(t, Options{}), sh("", "true", nil))
	_, err := root.Wait(bounded(t))
	must(t, err)
	abandoned := ownCgroup().path(nameOf(ID{}))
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
		c := sh(dir, fmt.Sprintf(`sleep 120 | "$SELF" host %t inner "$0"`, o.NoCgroup), nil)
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
