package process

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/google/uuid"
)

func TestTheLeaseEndsTheTreesOfAFrozenHost(t *testing.T) {
	inBothModes(t, func(t *testing.T, o Options) {
		script, n := allEscapes("")
		h := newHost(t, o, script)
		watchdog := identify(t, h.ask(t, "start"))
		left, host := recorded(t, h.dir, n), identify(t, h.cmd.Process.Pid)
		h.ask(t, "200ms")
		host.signal(syscall.SIGSTOP)
		eventually(t, "all are gone", func() bool { return !anyRunning(left) })
		host.signal(syscall.SIGCONT)
		if h.ask(t, "") != watchdog.pid {
			t.Error("the watchdog did not stay")
		}
	})
}

func TestTreesStartOnlyUnderALease(t *testing.T) {
	inBothModes(t, func(t *testing.T, o Options) {
		m := newManager(t, o)
		for range 2 {
			m.Lease(time.Time{})
			if _, err := m.Tree(uuid.NewString()).Start(sh(".", "true", nil)); !errors.Is(err, ErrLeaseOver) {
				t.Fatalf("a start with no lease got %v", err)
			}
			m.Lease(time.Now().Add(time.Hour))
			_, p := start(t, m, sh(".", "sleep 0.1; exit 3", nil))
			m.Lease(time.Now().AddDate(1000, 0, 0))
			if exit, err := p.Wait(bounded(t)); exit != 3 || err != nil {
				t.Fatalf("a leased tree ended with %d, %v", exit, err)
			}
		}
	})
}

// The test runs a watcher's steps itself, so that it can renew the lease between them.
func TestTheWatchdogSparesATreeStartedAfterALateRenewal(t *testing.T) {
	inBothModes(t, func(t *testing.T, o Options) {
		m := newManager(t, o)
		lifeline, host, err := os.Pipe()
		must(t, err)
		defer lifeline.Close()
		defer host.Close()
		w := newWatcher(m.host, lifeline)
		w.lease = deadlineAt(time.Time{})

		_, old := start(t, m, sh(".", "exec sleep 120", nil))
		var expired *set
		var members []proc
		eventually(t, "the watcher has found the old tree", func() bool {
			expired, members = w.expiredTrees()
			return len(members) > 0
		})

		_, err = fmt.Fprintln(host, leaseWord, int64(deadlineAt(time.Now().Add(time.Hour))))
		must(t, err)
		_, renewed := start(t, m, sh(".", "exec sleep 120", nil))
		if again, _ := w.expiredTrees(); again != nil {
			t.Error("the watcher chose trees to kill while a renewal was waiting to be read")
		}
		expired.signal(members, syscall.SIGKILL)

		renewed.id.signal(syscall.SIGTERM)
		if exit, err := renewed.Wait(bounded(t)); exit != 128+int(syscall.SIGTERM) {
			t.Errorf("the new tree ended with %d, %v; want the test's TERM", exit, err)
		}
		if exit, err := old.Wait(bounded(t)); exit != 128+int(syscall.SIGKILL) {
			t.Errorf("the old tree ended with %d, %v; want KILL", exit, err)
		}
	})
}

func TestANewWatchdogHoldsTheLease(t *testing.T) {
	inBothModes(t, func(t *testing.T, o Options) {
		m, dir := newManager(t, o), t.TempDir()
		m.Lease(time.Now().Add(time.Hour))
		start(t, m, sh(dir, stay, nil))
		if m.watchdog.lease == 0 {
			t.Error("the first watchdog was given no deadline")
		}
		left, first := recorded(t, dir, 1), identify(t, m.watchdog.cmd.Process.Pid)
		first.signal(syscall.SIGSTOP)
		m.Lease(time.Now())
		first.signal(syscall.SIGKILL)
		eventually(t, "the tree is gone", func() bool { return !anyRunning(left) })
	})
}

func TestALateRenewalSavesNoTree(t *testing.T) {
	m, dir := newManager(t, Options{}), t.TempDir()
	start(t, m, sh(dir, stay, nil))
	left := recorded(t, dir, 1)
	identify(t, m.watchdog.cmd.Process.Pid).signal(syscall.SIGSTOP)
	m.Lease(time.Now())
	m.Lease(time.Now().Add(time.Hour))
	eventually(t, "the tree is gone", func() bool { return !anyRunning(left) })
}

func TestKillAllGivesNoGrace(t *testing.T) {
	inBothModes(t, func(t *testing.T, o Options) {
		o.Grace = time.Hour
		m := newManager(t, o)
		for range 2 {
			dir := t.TempDir()
			script, n := allEscapes("")
			start(t, m, sh(dir, script, nil))
			start(t, m, sh(dir, stay, nil))
			left := recorded(t, dir, n+1)
			must(t, m.KillAll(bounded(t)))
			if anyRunning(left) {
				t.Fatal("KillAll returned before every process had gone")
			}
		}
	})
}
