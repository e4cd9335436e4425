package keeper

import (
	"errors"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/exec"
)

func TestTreesStartOnlyUnderALease(t *testing.T) {
	c := newClient(t, Options{})
	for range 2 {
		c.Lease(time.Time{})
		if _, err := c.Tree("refused").Start(sh("", "true")); !errors.Is(err, exec.ErrLeaseOver) {
			t.Fatalf("a start with no lease got %v", err)
		}
		c.Lease(time.Now().Add(time.Hour))
		s := start(t, c, hold+"exit 3")
		c.Lease(time.Now().AddDate(1000, 0, 0))
		s.goOn()
		s.exits(3, "")
	}
}

func TestALeaseEndsTreesWithoutTheirHost(t *testing.T) {
	o := served(t)
	o.Grace = time.Hour
	c := newClient(t, o)
	s := start(t, c, "trap '' TERM; "+stay, durable)
	job := start(t, c, "sleep 120 & echo $! >pid", durable)
	job.exits(0, "")
	command := s.process()
	c.Lease(time.Now().Add(100 * time.Millisecond))
	crash(t, c)
	awaitEnd(t, command)

	// A host that has no lease is not bound by its predecessor's.
	next := newClient(t, o)
	s.attach(next).fails(exec.ErrKilled)
	if err := job.attach(next).tree.WaitGone(bounded(t)); !errors.Is(err, exec.ErrKilled) {
		t.Errorf("the job ended with %v", err)
	}
	if stateOf(t, next, s.marker) != exec.Killed || stateOf(t, next, job.marker) != exec.Killed {
		t.Error("a killed tree is held as an ordinary one")
	}
	start(t, next, "exit 3").exits(3, "")
}

func TestALateRenewalSavesNoTree(t *testing.T) {
	c := newClient(t, Options{})
	s := start(t, c, stay)
	c.Lease(time.Now())
	c.Lease(time.Now().Add(time.Hour))
	later := start(t, c, hold+"exit 3")
	s.fails(exec.ErrKilled)
	later.goOn()
	later.exits(3, "")
}

func TestKillAllGivesNoGrace(t *testing.T) {
	for _, frozen := range []bool{false, true} {
		c := newClient(t, Options{Grace: time.Hour, Timeout: time.Hour})
		command := start(t, c, "trap '' TERM; "+stay).process()
		if frozen {
			freeze(t, keeperOf(c))
		}
		must(t, c.KillAll(bounded(t)))
		if command.Running() {
			t.Errorf("frozen %v: KillAll returned before the command had gone", frozen)
		}
	}
}
