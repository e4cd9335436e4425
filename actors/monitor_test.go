package actors

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/port/service"
)

func (w *world) vitals() port.Vitals {
	w.t.Helper()
	v, err := w.parts.Vitals.Read(w.ctx)
	must(w.t, err)
	return v
}

func TestVitalsFollowAStuckCancel(t *testing.T) {
	stuck := newGate("stuck")
	stuck.ignoreCancel, stuck.Repeatable = true, true
	w := start(t, script{"go": calls(use("stuck"))}, stuck.install)
	c := w.chat().prompt("go")
	w.awaitCount(&stuck.entered, 1)
	c.interrupt(Interrupt{})
	equal(t, w.vitals().Active, map[session.State]int{session.Cancelling: 1})
	equal(t, w.vitals().Stuck, 0)
	w.elapse(time.Hour, "the cancel is stuck", func() bool { return w.vitals().Stuck == 1 })
	equal(t, w.vitals().Resident, 1)

	stuck.open()
	c.wait()
	equal(t, w.vitals().Stuck, 0)
	w.elapse(time.Hour, "the session leaves memory", func() bool { return w.vitals().Resident == 0 })
}

func TestNothingIsAppendedUnannounced(t *testing.T) {
	var refuse atomic.Bool
	w := start(t, script{}, func(w *world) {
		w.options.Services = &service.Set{Announce: func(port.Journal, *session.Info, []session.Event) error {
			if refuse.Load() {
				return errors.New("no room")
			}
			return nil
		}}
	})
	c := w.chat()
	refuse.Store(true)
	_, err := w.Prompt(w.ctx, c.id, Prompt{Text: "refused"})
	equal(t, errors.Is(err, session.ErrUnavailable), true)
	refuse.Store(false)
	c.prompt("taken").wait().wantTranscript("user: taken", "assistant: done", "idle: succeeded")
}
