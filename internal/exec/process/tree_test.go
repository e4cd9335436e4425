package process

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/uuid"
)

func TestStopEndsEveryEscape(t *testing.T) {
	inBothModes(t, func(t *testing.T, o Options) {
		m := newManager(t, o)
		m.SetGrace(20 * time.Millisecond)
		for _, escape := range escapes {
			t.Run(escape.name, func(t *testing.T) {
				if escape.linuxOnly && runtime.GOOS != "linux" {
					t.Skip("needs /proc")
				}
				dir := t.TempDir()
				tree, root := start(t, m, sh(dir, escape.script, nil))
				left := recorded(t, dir, 1)
				if !strings.HasSuffix(escape.script, "wait") {
					_, err := root.Wait(bounded(t))
					must(t, err)
				}
				if (tree.cgroup == "") != o.NoCgroup || !tree.Alive() {
					t.Errorf("cgroup %q, Alive() = %v", tree.cgroup, tree.Alive())
				}
				ended := tree.Stop()
				if anyRunning(left) || tree.Alive() || exists(string(tree.cgroup)) {
					t.Error("something outlived Stop")
				}
				if again := tree.Stop(); ended.Processes == 0 || again != ended {
					t.Errorf("Stop() = %+v, then %+v", ended, again)
				}
			})
		}
	})
}

func TestStopKeepsTrackOfAChildWhoseParentGoesFirst(t *testing.T) {
	inBothModes(t, func(t *testing.T, o Options) {
		m, dir := newManager(t, o), t.TempDir()
		m.SetGrace(50 * time.Millisecond)
		script := `(trap '' TERM; exec "$SELF" setsid 'exec "$SELF" unlabel "trap \"\" TERM; $STAY"') & wait`
		tree, _ := start(t, m, sh(dir, script, nil))
		left := recorded(t, dir, 1)
		if ended := tree.Stop(); anyRunning(left) || ended.Processes != 2 || ended.Killed == 0 {
			t.Errorf("Stop() = %+v, running: %v", ended, anyRunning(left))
		}
	})
}

func TestStopLetsAStoppedProcessCleanUp(t *testing.T) {
	inBothModes(t, func(t *testing.T, o Options) {
		m, dir := newManager(t, o), t.TempDir()
		m.SetGrace(testTimeout)
		tree, root := start(t, m,
			sh(dir, `trap 'sleep 0.05 && exit 7; exit 1' TERM; echo $$ >>pids; while :; do :; done`, nil))
		recorded(t, dir, 1)[0].signal(syscall.SIGSTOP)
		eventually(t, "it has stopped", func() bool {
			state, _ := exec.Command("/bin/sh", "-c", `cat /proc/$(cat "$0"/pids)/status || echo stopped`, dir).Output()
			return strings.Contains(string(state), "stopped")
		})
		ended := tree.Stop()
		if exit, err := root.Wait(bounded(t)); exit != 7 || err != nil || ended != (Ended{Processes: 1}) {
			t.Errorf("exit %d, %v, Stop() = %+v", exit, err, ended)
		}
	})
}

func TestHurryCutsTheGraceShort(t *testing.T) {
	inBothModes(t, func(t *testing.T, o Options) {
		m, dir := newManager(t, o), t.TempDir()
		m.Hurry()
		m.SetGrace(time.Hour)
		tree, root := start(t, m, sh(dir, `trap ': >termed' TERM; echo $$ >>pids; while :; do :; done`, nil))
		left := recorded(t, dir, 1)
		stopped := make(chan Ended, 1)
		go func() { stopped <- tree.Stop() }()
		eventually(t, "TERM has arrived", func() bool { return exists(filepath.Join(dir, "termed")) })
		if !anyRunning(left) || len(stopped) > 0 {
			t.Fatal("there was no grace period")
		}
		m.Hurry()
		exit, err := root.Wait(bounded(t))
		must(t, err)
		if ended := <-stopped; exit != 137 || ended != (Ended{1, 1}) {
			t.Errorf("exit %d, Stop() = %+v", exit, ended)
		}
	})
}

// Each link of the chain forks the next and exits, so a pid is stale as soon
// as it is listed. All links hold a FIFO, whose end proves that none is left.
func TestStopCatchesAForkChain(t *testing.T) {
	const chain = `trap '' TERM; link() { [ $1 = 20 ] && : >ready; [ $1 -lt 900 ] || exec sleep 120; link $(($1+1)) & }; link 0`
	inBothModes(t, func(t *testing.T, o Options) {
		m := newManager(t, o)
		m.SetGrace(time.Millisecond)
		for _, script := range []string{`exec >fifo; eval "$0"`, `"$SELF" setsid "$0" >fifo &`} {
			dir := t.TempDir()
			must(t, syscall.Mkfifo(filepath.Join(dir, "fifo"), 0o600))
			fifo, err := syscall.Open(filepath.Join(dir, "fifo"), syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
			must(t, err)
			c := sh(dir, script, nil)
			c.Argv = append(c.Argv, chain)
			tree, _ := start(t, m, c)
			eventually(t, "the chain runs", func() bool { return exists(filepath.Join(dir, "ready")) })
			for range 10 {
				if !tree.Alive() {
					t.Error("Alive lost sight of the chain")
				}
			}
			tree.Stop()
			if n, err := syscall.Read(fifo, make([]byte, 1)); n != 0 {
				t.Errorf("a link outlived Stop: %v", err)
			}
			syscall.Close(fifo)
		}
	})
}

func TestStopSparesOthers(t *testing.T) {
	inBothModes(t, func(t *testing.T, o Options) {
		m, dir := newManager(t, o), t.TempDir()
		tree, _ := start(t, m, sh(t.TempDir(), stay, nil))
		_, err := m.Tree(tree.marker + "-2").Start(sh(dir, stay, nil))
		must(t, err)
		stranger := exec.Command("/bin/sh", "-c", stay, m.host+"/"+tree.marker)
		stranger.Dir, stranger.Env = dir, []string{"NOT_" + labelsVariable + "=" + m.host + "/" + tree.marker}
		must(t, stranger.Start())
		t.Cleanup(func() { _ = stranger.Wait() })
		others := recorded(t, dir, 2)

		tree.Stop()
		reaped, err := Reap(bounded(t), tree.marker, "", "..")
		must(t, err)
		for _, other := range others {
			reused := identity{other.pid, other.start - 1}
			reused.signal(syscall.SIGKILL)
			(&set{roots: []identity{reused}}).signal(nil, syscall.SIGKILL)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		if poll(ctx, endingPoll, func() bool { return !others[0].running() || !others[1].running() }) == nil || reaped != (Ended{}) {
			t.Errorf("another's process was ended; Reap() = %+v", reaped)
		}
	})
}

func TestWait(t *testing.T) {
	inBothModes(t, func(t *testing.T, o Options) {
		m := newManager(t, o)
		for _, tt := range []struct {
			script, output string
			exit           int
			alive          bool
		}{
			{`echo a; echo b >&2; cat; exit 3`, "a\nb\n", 3, false},
			{`kill -TERM $$`, "", 143, false},
			{`(: </dev/tty) 2>/dev/null || echo no terminal`, "no terminal\n", 0, false},
			{`exec >/dev/null 2>&1; sleep 0.01; exit 4`, "", 4, false},
			{`sleep 120 & dd if=/dev/zero bs=1000 count=500 2>/dev/null`, strings.Repeat("\x00", 500_000), 0, true},
		} {
			var output strings.Builder
			tree, root := start(t, m, sh("", tt.script, &output))
			exit, err := root.Wait(bounded(t))
			if err != nil || exit != tt.exit || output.String() != tt.output || tree.Alive() != tt.alive {
				t.Errorf("%s: exit %d, %v, %d bytes, alive %v", tt.script, exit, err, output.Len(), tree.Alive())
			}
			if ended := tree.Stop(); (ended.Processes > 0) != tt.alive {
				t.Errorf("%s: Stop() = %+v", tt.script, ended)
			}
		}
	})
}

func TestWaitCopiesWhatThePipeHeldAtExit(t *testing.T) {
	dir := t.TempDir()
	r, w := io.Pipe()
	defer r.Close()
	_, root := start(t, newManager(t, Options{}),
		sh(dir, `printf ab; until [ -e go ]; do sleep 0.01; done; sleep 120 & printf c`, w))
	// Half-read, the first write holds the copy up until the root has gone.
	_, err := r.Read(make([]byte, 1))
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "go"), nil, 0o600))
	<-root.exited
	go func() {
		_, err := root.Wait(t.Context())
		w.CloseWithError(err)
	}()
	if rest, err := io.ReadAll(r); string(rest) != "bc" || err != nil {
		t.Errorf("got %q, %v", rest, err)
	}
}

func TestLateOutputIsDrainedAndDropped(t *testing.T) {
	const late = `until [ -e go ]; do sleep 0.01; done; dd if=/dev/zero bs=1000 count=3000 && : >finished`
	inBothModes(t, func(t *testing.T, o Options) {
		m := newManager(t, o)
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		for script, ctx := range map[string]context.Context{"(" + late + ") &": bounded(t), late: cancelled} {
			var output strings.Builder
			dir := t.TempDir()
			tree, root := start(t, m, sh(dir, script, &output))
			if _, err := root.Wait(ctx); !errors.Is(err, ctx.Err()) {
				t.Errorf("Wait() = %v", err)
			}
			if err := tree.WaitGone(cancelled); !errors.Is(err, context.Canceled) {
				t.Errorf("WaitGone() = %v with a process left", err)
			}
			must(t, os.WriteFile(filepath.Join(dir, "go"), nil, 0o600))
			must(t, tree.WaitGone(bounded(t)))
			if !exists(filepath.Join(dir, "finished")) || output.Len() > 0 {
				t.Errorf("%s: the writer failed, or %d bytes were kept", script, output.Len())
			}
		}
	})
}

func TestStartRefusals(t *testing.T) {
	m := newManager(t, Options{})
	stopped := m.Tree("stopped")
	if stopped.Alive() || stopped.WaitGone(t.Context()) != nil || stopped.Stop() != (Ended{}) || m.isSetUp {
		t.Error("a tree that never started is not free and empty")
	}
	for want, tt := range map[string]struct {
		tree *Tree
		c    Command
	}{
		"has been stopped":  {stopped, sh("", "true", nil)},
		"marker":            {m.Tree("../x"), sh("", "true", nil)},
		"no program":        {m.Tree("a"), Command{}},
		"/no/program":       {m.Tree("b"), Command{Argv: []string{"/no/program"}}},
		"directory /no/dir": {m.Tree("c"), sh("/no/dir", "true", nil)},
	} {
		if _, err := tt.tree.Start(tt.c); err == nil || !strings.Contains(err.Error(), want) || tt.tree.Alive() {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestCloseLeavesNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, o Options) {
		descriptors := func() int {
			entries, _ := os.ReadDir("/dev/fd")
			return len(entries)
		}
		before := descriptors()
		m := NewManager(o)
		_, first := start(t, m, sh("", "exec sleep 120", nil))
		pids := []int{first.id.pid}
		var racers sync.WaitGroup
		roots := make([]*Process, 16)
		for i := range roots {
			racers.Go(func() {
				var err error
				if roots[i], err = m.Tree(uuid.NewString()).Start(sh("", "exec sleep 120", nil)); err != nil && !errors.Is(err, ErrStopped) {
					t.Error(err)
				}
			})
			if i == len(roots)/2 {
				must(t, m.Close())
			}
		}
		racers.Wait()
		for _, root := range roots {
			if root != nil {
				pids = append(pids, root.id.pid)
			}
		}
		for _, pid := range pids {
			if syscall.Kill(pid, 0) == nil {
				t.Errorf("process %d is left, if only as a zombie", pid)
			}
		}
		if after := descriptors(); after > before || exists(ownCgroup().path(m.host)) {
			t.Errorf("%d descriptors became %d, or the cgroup is left", before, after)
		}
	})
}

func BenchmarkCall(b *testing.B) {
	for name, o := range map[string]Options{"cgroup": {}, "scan": {NoCgroup: true}} {
		b.Run(name, func(b *testing.B) {
			m := NewManager(o)
			defer m.Close()
			for b.Loop() {
				tree := m.Tree(uuid.NewString())
				root, err := tree.Start(sh("", ":", nil))
				if err != nil {
					b.Fatal(err)
				}
				if _, err := root.Wait(b.Context()); err != nil || tree.Alive() {
					b.Fatal("the call did not end: ", err)
				}
				tree.Stop()
			}
		})
	}
}
