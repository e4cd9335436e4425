package keeper

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/process"
)

func TestTheNextHostFindsWhatWasLeft(t *testing.T) {
	o := served(t)
	o.DataDir = filepath.Join(o.DataDir, strings.Repeat("long", 50))
	must(t, os.Mkdir(o.DataDir, 0o700))
	c := newClient(t, o)
	running := start(t, c, "echo before; "+hold+"echo after; exit 3", durable,
		func(c *exec.Command) { c.Timeout = time.Hour })
	exited := start(t, c, "echo done; exit 4", durable)
	exited.exits(4, "done\n")
	exited.tree.Stop()
	stopped := start(t, c, "echo cut; "+stay, durable)
	stopped.process()
	stopped.tree.Stop()
	stopped.exits(143, "cut\n")
	released := start(t, c, stay, durable)
	server := start(t, c, stay)
	ending := []process.ID{released.process(), server.process()}

	// The keeper reads these only after its host has gone.
	keeper := keeperOf(c)
	freeze(t, keeper)
	c.Release(released.marker)
	must(t, c.Reserve("reserved"))
	crash(t, c)
	next := newClient(t, o)
	signalTo(t, keeper, syscall.SIGCONT)

	states, err := next.Held(bounded(t))
	want := map[string]exec.State{
		"reserved": exec.Reserved, running.marker: exec.Running, exited.marker: exec.Exited, stopped.marker: exec.Killed,
	}
	if !maps.Equal(states, want) {
		t.Errorf("held %v, %v; want %v", states, err, want)
	}
	for _, id := range ending {
		awaitEnd(t, id)
	}
	exited.attach(next).exits(4, "done\n")
	stopped = stopped.attach(next)
	stopped.fails(exec.ErrKilled)
	running = running.attach(next)
	running.goOn()
	running.exits(3, "before\nafter\n")
	if stopped.output.String() != "cut\n" || running.tree.Timeout() != time.Hour || !strings.HasPrefix(running.tree.Describe(), "echo before") {
		t.Errorf("lost an output, a timeout or a description: %q, %v", stopped.output, running.tree.Timeout())
	}
	must(t, next.Close())
	_, zombie := process.Identify(keeper.PID)
	if files, _ := os.ReadDir(o.DataDir); zombie || len(files) > 0 {
		t.Errorf("Close has left the keeper, or %v", files)
	}
}

func TestAKeeperEndsItsTreesWhenNoHostWillCome(t *testing.T) {
	for name, tt := range map[string]struct {
		adjust func(*Options)
		then   func(*testing.T, Options, process.ID)
	}{
		"in time":     {adjust: func(o *Options) { o.Reattach = 50 * time.Millisecond }},
		"reattach 0":  {adjust: func(o *Options) { o.Reattach = 0 }},
		"not serving": {adjust: func(o *Options) { o.Listen = false }},
		"terminated":  {then: func(t *testing.T, _ Options, keeper process.ID) { signalTo(t, keeper, syscall.SIGTERM) }},
		"deleted":     {then: func(t *testing.T, o Options, _ process.ID) { must(t, os.RemoveAll(o.DataDir)) }},
	} {
		t.Run(name, func(t *testing.T) {
			o := served(t)
			if tt.adjust != nil {
				tt.adjust(&o)
			}
			c := newClient(t, o)
			command := start(t, c, "trap '' TERM; "+stay, durable).process()
			keeper := crash(t, c)
			if tt.then != nil {
				tt.then(t, o, keeper)
			}
			awaitEnd(t, keeper)
			if files, _ := os.ReadDir(c.folder); command.Running() || len(files) > 0 {
				t.Errorf("the command runs on, or these are left: %v", files)
			}
		})
	}
}

func TestASIGTERMLapsesWhileTheHostStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signals, terminated := make(chan os.Signal), make(chan struct{})
		defer close(signals)
		go relayRecent(signals, terminated)
		for age, counts := range map[time.Duration]bool{termLifetime - 1: true, termLifetime + 1: false} {
			signals <- syscall.SIGTERM
			time.Sleep(age)
			synctest.Wait()
			taken := false
			select {
			case <-terminated:
				taken = true
			default:
			}
			if taken != counts {
				t.Errorf("after %v, the signal counts: %v", age, taken)
			}
		}
	})
}

func TestAKeeperThatHoldsNothingGoesWithItsHost(t *testing.T) {
	c := newClient(t, served(t))
	start(t, c, stay)
	awaitEnd(t, crash(t, c))
}

func TestAStopFinishesWithoutItsHost(t *testing.T) {
	o := served(t)
	o.Reattach, o.Grace = 0, time.Hour
	c := newClient(t, o)
	s := start(t, c, `trap ': >termed; `+hold+`: >clean; exit' TERM; : >ready; while :; do sleep 0.01; done`, durable)
	other := start(t, c, stay, durable).process()
	eventually(t, "the trap is set", func() bool { return s.has("ready") })
	go s.tree.Stop()
	eventually(t, "TERM has arrived", func() bool { return s.has("termed") })
	keeper := crash(t, c)
	awaitEnd(t, other)
	s.goOn()
	awaitEnd(t, keeper)
	if !s.has("clean") {
		t.Error("the grace period was cut short")
	}
}

func TestALateHostCutsAGracePeriodShort(t *testing.T) {
	o := served(t)
	o.Reattach, o.Grace = 0, time.Hour
	c := newClient(t, o)
	s := start(t, c, `trap ': >termed' TERM; : >ready; while :; do sleep 0.01; done`, durable)
	eventually(t, "the trap is set", func() bool { return s.has("ready") })
	go s.tree.Stop()
	eventually(t, "TERM has arrived", func() bool { return s.has("termed") })
	keeper := crash(t, c)
	newClient(t, o)
	awaitEnd(t, keeper)
}

func TestATimeoutNeedsNoHost(t *testing.T) {
	o := served(t)
	c := newClient(t, o)
	s := start(t, c, "exec sleep 120", durable, func(c *exec.Command) { c.Timeout = 200 * time.Millisecond })
	root := c.link.Load().roots[s.marker][0]
	crash(t, c)
	awaitEnd(t, root)
	s.attach(newClient(t, o)).fails(exec.ErrTimeout)
}

func TestATreeThatNoHandleFollowsIsEnded(t *testing.T) {
	o := served(t)
	c := newClient(t, o)
	stray := start(t, c, stay, durable)
	command := stray.process()
	crash(t, c)
	o.Unclaimed = 50 * time.Millisecond
	next := newClient(t, o)
	followed := start(t, next, hold+"exit 3", durable)
	must(t, next.Reserve(followed.marker))
	must(t, next.Reserve("unused"))
	awaitEnd(t, command)
	eventually(t, "both are dropped", func() bool { return stateOf(t, next, stray.marker)+stateOf(t, next, "unused") == "" })
	followed.goOn()
	followed.exits(3, "")
}

func TestANewHandleStopsAHeldTree(t *testing.T) {
	o := served(t)
	c := newClient(t, o)
	stopped, reaped := start(t, c, stay, durable), start(t, c, stay, durable)
	first, second := stopped.process(), reaped.process()
	crash(t, c)
	next := newClient(t, o)
	if ended := next.Tree(stopped.marker).Stop(); ended.Processes != 1 || first.Running() {
		t.Errorf("Stop() = %+v", ended)
	}
	if ended, err := next.Reap(bounded(t), reaped.marker); ended.Killed != 1 || second.Running() || stateOf(t, next, reaped.marker) != "" {
		t.Errorf("Reap() = %+v, %v", ended, err)
	}
}

func TestDetachLeavesDurableTreesEvenWithReattach0(t *testing.T) {
	o := served(t)
	o.Reattach = 0
	c := newClient(t, o)
	s := start(t, c, "echo before; "+hold+"exit 3", durable)
	server := start(t, c, stay).process()
	endLater(t, keeperOf(c))
	waited := make(chan error)
	go func() { waited <- s.tree.WaitGone(bounded(t)) }()
	s.tree.Detach()
	s.fails(exec.ErrDetached)
	if err := <-waited; !errors.Is(err, exec.ErrDetached) || s.tree.Stop() != (exec.Ended{}) {
		t.Errorf("WaitGone() = %v", err)
	}
	s = s.attach(c)
	must(t, c.Detach())
	s.fails(exec.ErrDetached)
	if server.Running() {
		t.Error("a tree that is not durable was left")
	}
	s = s.attach(newClient(t, o))
	s.goOn()
	s.exits(3, "before\n")
}

func TestALostKeeperIsReplaced(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			c := newClient(t, served(t))
			s := start(t, c, stay, durable)
			command, keeper := s.process(), keeperOf(c)
			if signal == syscall.SIGSTOP {
				freeze(t, keeper)
				c.link.Load().silence.Reset(time.Millisecond)
			} else {
				signalTo(t, keeper, signal)
			}
			s.tree.Stop()
			if _, zombie := process.Identify(keeper.PID); zombie || command.Running() {
				t.Error("Stop returned before the keeper and its command had gone")
			}
			s.fails(exec.ErrLost)
			start(t, c, "echo again", durable).exits(0, "again\n")
			if state := stateOf(t, c, s.marker); state != "" {
				t.Errorf("the lost command is %q", state)
			}
		})
	}
}

func TestTheNextHostCleansUpAfterALostKeeper(t *testing.T) {
	for _, frozen := range []bool{false, true} {
		o := served(t)
		c := newClient(t, o)
		s := start(t, c, stay, durable)
		command := s.process()
		keeper := crash(t, c)
		if frozen {
			freeze(t, keeper)
			o.Timeout = 50 * time.Millisecond
		} else {
			keeper.Kill()
			eventually(t, "the keeper has died", func() bool { return !keeper.Running() })
		}
		state := stateOf(t, newClient(t, o), s.marker)
		if _, zombie := process.Identify(keeper.PID); state != "" || zombie || command.Running() {
			t.Errorf("frozen %v: the command is %q, or something is left", frozen, state)
		}
	}
}
