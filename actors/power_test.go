//go:build slow

package actors

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
	"github.com/troupe/troupe/scripted"
)

var (
	powerSeed = flag.Uint64("power-seed", 1, "the seed of the power cuts")
	powerLong = flag.Bool("power-long", false, "follow each fault with a second at every write of the recovery")
)

// A fault strikes one write of the journal's log.
type fault struct {
	at int32 // counts from 1; 0 is no fault
	// power means that no later write lands either. Otherwise the disk has
	// refused just this one, and the process exits with the page cache intact.
	power bool
}

// outage is one session's turn, over as many hosts as its faults call for.
type outage struct {
	*world
	prompt string
	gate   *gate
	rng    *rand.Rand

	// What the client has been told.
	published                               recorder[session.Event]
	created, admitted, answered, interrupts bool
}

const (
	outageSession = "ses_outage"
	fewestWrites  = 16 // of any of these turns
	openingWrites = 48 // about as many as opening a journal takes
)

var outageScript = script{
	"effects":  {{Text: []string{"ok"}, Calls: []scripted.Call{effect("a"), use("none"), effect("b")}}},
	"approval": calls(effect("a")),
	"subagent": calls(delegate("task"), effect("a")),
	"cancel":   calls(effect("a"), use("gate"), effect("b")),
}

func TestPowerCutsAndDiskErrorsAtEveryWrite(t *testing.T) {
	for prompt := range outageScript {
		for name, power := range map[string]bool{"power cut": true, "disk error": false} {
			t.Run(prompt+", "+name, func(t *testing.T) {
				t.Parallel()
				t.Log("-power-seed", *powerSeed)
				rng := rand.New(rand.NewPCG(*powerSeed, uint64(len(t.Name()))))
				first := fault{1, power}
				for ; survive(t, prompt, first, fault{1 + rng.Int32N(6), rng.IntN(2) == 0}) > 0; first.at++ {
					for second := (fault{1, power}); *powerLong && survive(t, prompt, first, second) == 2; {
						second.at++
					}
				}
			})
		}
	}
}

// survive runs a turn with a fault for each host but the last, and returns how
// many of them struck before the turn was over.
func survive(t *testing.T, prompt string, faults ...fault) (struck int) {
	t.Run(fmt.Sprint(faults), func(t *testing.T) {
		o := &outage{prompt: prompt, gate: newGate("gate"), rng: rand.New(rand.NewPCG(*powerSeed, uint64(faults[0].at)))}
		o.world = newWorld(t, outageScript.reply, o.gate.install)
		for _, f := range faults {
			if o.run(f) {
				struck++
			}
		}
		o.run(fault{})
		o.verify()
		if struck == 0 && faults[0].at < fewestWrites {
			t.Error("the turn has ended without meeting the fault")
		}
	})
	return struck
}

// run opens a host on what the last one left, and drives the turn to its end or
// until f strikes. With no fault, it leaves the host open.
func (o *outage) run(f fault) (struck bool) {
	var opening, writes atomic.Int32
	var opened, armed, failed atomic.Bool
	var arming sync.RWMutex
	var cuts recorder[*vfs.MemFS] // what power cuts inside Pebble's own recovery would leave
	disk, cutAt := o.disk, 1+o.rng.Int32N(openingWrites)
	o.deps.OnFailure = func(error) {}
	o.deps.FS = errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		arming.RLock()
		defer arming.RUnlock()
		switch {
		case op.Kind.ReadOrWrite() != errorfs.OpIsWrite:
		case !opened.Load():
			if opening.Add(1) == cutAt || *powerLong {
				cuts.add(disk.CrashClone(vfs.CrashCloneCfg{}))
			}
		case !armed.Load() || !strings.HasSuffix(op.Path, ".log"):
		case writes.Add(1) == f.at || f.power && failed.Load():
			failed.Store(true)
			return syscall.EIO
		}
		return nil
	}))
	// Recovery begins before Open returns, so the fault is armed from within.
	wrap := o.deps.Journal
	defer func() { o.deps.Journal = wrap }()
	o.deps.Journal = func(j store.Journal) store.Journal {
		opened.Store(true)
		for _, cut := range cuts.all() {
			reopened, err := persistence.Open(o.options.DataDir, persistence.Options{FS: cut})
			must(o.t, err)
			o.verifyStored(port.SingleJournal(reopened))
			must(o.t, reopened.Close())
		}
		o.verifyStored(j)
		armed.Store(true)
		return wrap(j)
	}
	o.open()
	o.Watch(outageSession, func(events []session.Event) { o.published.add(durable(slices.Clone(events))...) })

	o.eventually("the turn's end", func() bool {
		done, err := o.step()
		if !errors.Is(err, session.ErrUnavailable) || !failed.Load() {
			must(o.t, err)
		}
		return done || failed.Load()
	})
	if f.at == 0 {
		return false
	}
	arming.Lock()
	armed.Store(failed.Load())
	arming.Unlock()
	if failed.Load() {
		// The journal learns of a fault at its next sync. Pebble would not survive
		// meeting it in Close.
		_ = o.parts.Journal.Append(&persistence.Commit{Stream: ids.New("probe"), Records: [][]byte{{0}}})
	}
	o.kill()
	survives := 100
	if f.power {
		survives = 50 * o.rng.IntN(3)
	}
	o.disk = disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: survives, RNG: o.rng})
	return failed.Load()
}

// step is a client that takes the next move towards the end of the turn. It
// never repeats a request that was acknowledged.
func (o *outage) step() (done bool, err error) {
	c := chat{o.world, outageSession}
	if !o.created {
		n := NewSession{ID: c.id, Directory: o.dir}
		if o.prompt == "approval" {
			n.Rules = []session.Rule{{Action: "effect", Resource: "*", Effect: session.Ask}}
		}
		if _, err := o.Create(o.ctx, n); err != nil {
			return false, err
		}
		o.created = true
	}
	if !o.admitted {
		if _, err := c.send(Prompt{ID: "msg_1", Text: o.prompt}); err != nil {
			return false, err
		}
		o.admitted = true
	}
	switch status, err := o.Status(o.ctx, c.id); {
	case err != nil || status.State == session.Idle:
		return err == nil, err
	case len(status.Requests) > 0:
		if o.answered {
			return false, errors.New("the session asks again after an answer")
		}
		err = c.answer(status.Requests[0], session.Always)
		o.answered = err == nil
		return false, err
	case !status.State.Busy():
		return false, errOf(o.Resume(o.ctx, c.id, true))
	case o.gate.entered.Load() > o.gate.cancelled.Load() && !o.interrupts:
		o.interrupts, err = o.Interrupt(o.ctx, c.id, Interrupt{})
		o.interrupts = o.interrupts && err == nil
		return false, err
	}
	return false, nil
}

// verifyStored checks that a journal, just opened, holds all that was told.
func (o *outage) verifyStored(j store.Journal) {
	var events []session.Event
	must(o.t, store.New(j).Replay(outageSession, 0, func(e session.Event) bool {
		e.Directory = o.dir
		events = append(events, e)
		return true
	}))
	for _, e := range o.published.all() {
		if e.Seq >= uint64(len(events)) {
			o.t.Fatalf("%+v was published and is lost", e)
		}
		equal(o.t, events[e.Seq], e)
	}
	saved, err := store.NewApprovals(j).List("", "")
	must(o.t, err)
	if o.created && len(events) == 0 ||
		o.admitted && only[session.Admitted](events) == nil ||
		o.answered && (only[session.Answered](events) == nil || len(saved) != 1) ||
		o.interrupts && only[session.CancelRequested](events) == nil {
		o.t.Fatalf("something that was acknowledged is not among %+v", events)
	}
	if ran, started := len(o.effects.all())+int(o.gate.entered.Load()), len(only[session.ToolStarted](events)); ran > started {
		o.t.Fatalf("%d calls ran, and %d have a start on disk", ran, started)
	}
}

func (o *outage) verify() {
	t, c := o.t, chat{o.world, outageSession}
	events, effects := c.log(), o.effects.all()
	must(t, audit(events))
	equal(t, len(only[session.ExecutionEnded](events)), len(only[session.ExecutionStarted](events)))
	equal(t, len(only[session.Delivered](events)), 1)
	equal(t, effects, slices.Compact(slices.Sorted(slices.Values(effects))))
	if o.gate.entered.Load() > 1 || o.prompt == "cancel" && slices.Contains(effects, "b") {
		t.Errorf("the gate ran %d times, with the effects %v", o.gate.entered.Load(), effects)
	}
	transcript := c.text()
	if o.prompt == "subagent" {
		equal(t, strings.Count(transcript, `state="completed"`), 1)
		equal(t, c.child("task").count(session.UserMessage), 1)
	}
	if known := strings.Count(transcript, "effect=did"); len(effects) < known || len(effects) > known+strings.Count(transcript, "effect!unknown") {
		t.Errorf("the effects %v disagree with:\n%s", effects, transcript)
	}
	if only[session.CancelRequested](events) == nil && only[session.Held](events) == nil {
		equal(t, strings.HasSuffix(transcript, "assistant: done\nidle: succeeded"), true)
	}
}
