package cluster

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
)

// loseFirst loses the first message of a kind that p sends, and keeps it.
func (w *world) loseFirst(p *peer, k kind) *[]byte {
	var lost []byte
	w.store.change(func() {
		p.wire.lose = func(e envelope, data []byte) bool {
			if lost != nil || e.Kind != k {
				return false
			}
			lost = data
			return true
		}
	})
	return &lost
}

func TestARequestIsPerformedOnceWhateverIsLost(t *testing.T) {
	simulate(t, func(w *world, a, b, _ *peer) {
		first := w.loseFirst(a, request)
		w.loseFirst(b, reply)
		b.set(func() { b.hold = time.Minute })
		owner, err := a.Ask(w.Context(), b.sessionOf(), []byte("one"), port.AtMostOnce)
		w.equal("the answer", []any{string(owner), err}, "[b:1 <nil>]")

		// The lost copy turns up while the answer is remembered, and after it is forgotten.
		for range 2 {
			b.receive(*first)
			time.Sleep(4 * DefaultLease)
		}
		w.equal("what was performed", b.noted("perform"), "[perform one]")
	})
}

func TestAWriteIsNotSentAgainToARestartedOwner(t *testing.T) {
	simulate(t, func(w *world, a, b, c *peer) {
		b.set(func() { b.hold = time.Hour })
		failed := make(chan error)
		go func() {
			_, err := a.Ask(w.Context(), b.sessionOf(), []byte("one"), port.AtMostOnce)
			failed <- err
		}()
		w.until("b is at work", func() bool { return len(b.noted("perform")) > 0 })
		w.kill(b)
		b = w.startIn(b.dir, b.config, w.emptyJournal())
		w.fails(<-failed, session.ErrUnavailable)
		for _, p := range []*peer{a, b, c} {
			w.equal("what was performed again", p.noted("perform"), "[]")
		}
	})
}

func TestRequestsWaitOutADeadOwner(t *testing.T) {
	simulate(t, func(w *world, a, b, c *peer) {
		w.must(errors.Join(a.add(id, "one"), b.add("ses_y", "one")))
		w.kill(a)
		_, err := c.Ask(w.Context(), id, []byte("read"), port.Repeatable)
		w.must(err)
		w.kill(b)
		time.Sleep(silence(DefaultLease) + time.Second)
		_, err = c.Ask(w.Context(), "ses_y", []byte("write"), port.AtMostOnce)
		w.must(err)
	})
}

func TestAnAnswerWaitsUntilTheAskerHasTheWrite(t *testing.T) {
	simulate(t, func(w *world, a, b, _ *peer) {
		w.store.change(func() { a.wire.lagging = true })
		time.AfterFunc(time.Second, func() { w.store.change(func() { a.wire.lagging = false }) })
		session := b.sessionOf()
		_, err := a.Ask(w.Context(), session, []byte("one"), port.AtMostOnce)
		head, _ := a.Head(session)
		w.equal("the asker's end of the stream", []any{head.Next, err}, "[1 <nil>]")
	})
}

func TestASessionGoesWhereItsDirectoryIs(t *testing.T) {
	simulate(t, func(w *world, a, b, c *peer) {
		for _, p := range []*peer{a, b} {
			p.set(func() { p.homeless = true })
		}
		owner, err := b.Ask(w.Context(), a.sessionOf(), []byte("one"), port.AtMostOnce)
		w.equal("the owner", []any{string(owner), err}, "[c:1 <nil>]")

		c.set(func() { c.homeless = true })
		_, err = a.Ask(w.Context(), b.sessionOf(), []byte("wake"), port.RepeatableInWorkspace)
		w.fails(err, port.ErrNoWorkspace)
		owner, err = a.Ask(w.Context(), b.sessionOf(), []byte("look"), port.Repeatable)
		w.equal("who serves a session that can work nowhere", []any{string(owner), err}, "[b:1 <nil>]")
		synctest.Wait()
	})
}

func TestAWriteThatTheOwnerHasForgottenIsNotPerformedAgain(t *testing.T) {
	simulate(t, func(w *world, a, b, _ *peer) {
		// The caller's probes get no further than its own machine, which is as good as paused.
		forgotten := time.Now().Add(4 * DefaultLease)
		w.store.change(func() {
			b.wire.lose = func(e envelope, _ []byte) bool {
				if time.Now().Before(forgotten) {
					go a.receive(pack(envelope{Kind: working, ID: e.ID}, nil))
				}
				return time.Now().Before(forgotten) && (e.Kind == reply || e.Kind == unknown)
			}
		})
		_, err := a.Ask(w.Context(), b.sessionOf(), []byte("one"), port.AtMostOnce)
		w.fails(err, session.ErrUnavailable)
		w.equal("what was performed", b.noted("perform"), "[perform one]")
	})
}
