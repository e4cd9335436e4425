package cluster

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/cluster/internal/wire"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

// loseFirst loses the first message that p sends and that matches, and keeps it.
func (w *world) loseFirst(p *peer, matches func(*wire.Envelope) bool) **wire.Envelope {
	var lost *wire.Envelope
	w.store.change(func() {
		p.link.lose = func(e *wire.Envelope) bool {
			if lost != nil || !matches(e) {
				return false
			}
			lost = e
			return true
		}
	})
	return &lost
}

func TestARequestIsPerformedOnceWhateverIsLost(t *testing.T) {
	simulate(t, func(w *world, a, b, _ *peer) {
		first := w.loseFirst(a, func(e *wire.Envelope) bool { return e.GetRequest() != nil })
		w.loseFirst(b, func(e *wire.Envelope) bool { return e.GetReply() != nil })
		b.set(func() { b.hold = time.Minute })
		owner, err := a.ask(w.Context(), b.sessionOf(), []byte("one"), port.AtMostOnce)
		w.equal("the answer", []any{string(owner), err}, "[b:1 <nil>]")

		// The lost copy turns up while the answer is remembered, and after it is forgotten.
		for range 2 {
			b.router.Receive(*first)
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
			_, err := a.ask(w.Context(), b.sessionOf(), []byte("one"), port.AtMostOnce)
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
		_, err := c.ask(w.Context(), id, []byte("read"), port.Repeatable)
		w.must(err)
		w.kill(b)
		w.until("b is silent", func() bool { return c.members.At("b:1").Silent() })
		_, err = c.ask(w.Context(), "ses_y", []byte("write"), port.AtMostOnce)
		w.must(err)
	})
}

func TestAnAnswerWaitsUntilTheAskerHasTheWrite(t *testing.T) {
	simulate(t, func(w *world, a, b, _ *peer) {
		w.store.change(func() { a.link.lagging = true })
		time.AfterFunc(time.Second, func() { w.store.change(func() { a.link.lagging = false }) })
		session := b.sessionOf()
		_, err := a.ask(w.Context(), session, []byte("one"), port.AtMostOnce)
		head, _ := a.journal.Head(session)
		w.equal("the asker's end of the stream", []any{head.Next, err}, "[1 <nil>]")
	})
}

func TestASessionGoesWhereItsDirectoryIs(t *testing.T) {
	simulate(t, func(w *world, a, b, c *peer) {
		for _, p := range []*peer{a, b} {
			p.set(func() { p.lacksDirectories = true })
		}
		owner, err := b.ask(w.Context(), a.sessionOf(), []byte("one"), port.AtMostOnce)
		w.equal("the owner", []any{string(owner), err}, "[c:1 <nil>]")

		c.set(func() { c.lacksDirectories = true })
		_, err = a.ask(w.Context(), b.sessionOf(), []byte("wake"), port.RepeatableInWorkspace)
		w.fails(err, port.ErrNoWorkspace)
		owner, err = a.ask(w.Context(), b.sessionOf(), []byte("look"), port.Repeatable)
		w.equal("who serves a session that can work nowhere", []any{string(owner), err}, "[b:1 <nil>]")
		synctest.Wait()
	})
}

func TestAWriteThatTheOwnerHasForgottenIsNotPerformedAgain(t *testing.T) {
	simulate(t, func(w *world, a, b, _ *peer) {
		// The caller's probes get no further than its own machine, which is as good as paused.
		forgotten := time.Now().Add(4 * DefaultLease)
		w.store.change(func() {
			b.link.lose = func(e *wire.Envelope) bool {
				if time.Now().Before(forgotten) {
					working := &wire.Envelope{Call: e.GetCall(), Message: &wire.Envelope_Working{Working: &wire.Working{}}}
					go a.router.Receive(working.SetSender("b:1"))
				}
				return time.Now().Before(forgotten) && (e.GetReply() != nil || e.GetUnknown() != nil)
			}
		})
		_, err := a.ask(w.Context(), b.sessionOf(), []byte("one"), port.AtMostOnce)
		w.fails(err, session.ErrUnavailable)
		w.equal("what was performed", b.noted("perform"), "[perform one]")
	})
}

func TestACallIsEncodedOnlyWhenItLeavesTheNode(t *testing.T) {
	simulate(t, func(w *world, a, b, _ *peer) {
		for _, owner := range []*peer{a, b} {
			c := &call{local: a, session: owner.sessionOf(), request: []byte("one"), caller: identity.Caller{Kind: identity.Viewer}}
			w.must(a.router.Route(w.Context(), c))
			w.equal("the owner", string(c.reply), owner.config.Addr)
			w.equal("the call was encoded", c.encoded, owner != a)
		}
		w.equal("what came from another node", b.noted("operation"), "[operation test by viewer]")
	})
}

func TestASessionsErrorComesBackWithItsKinds(t *testing.T) {
	simulate(t, func(w *world, a, b, _ *peer) {
		c := &call{local: a, session: b.sessionOf(), request: []byte("fail")}
		w.must(a.router.Route(w.Context(), c))
		w.equal("the error", c.failure, "&{no caf\uFFFD [busy conflict]}")
	})
}

func TestNodesOfDifferentVersionsRefuseEachOther(t *testing.T) {
	for name, change := range map[string]func(*wire.Envelope){
		"protocol": func(e *wire.Envelope) { e.Protocol++ },
		"format":   func(e *wire.Envelope) { e.Format++ },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world, a, b, _ *peer) {
				w.store.change(func() {
					a.link.lose = func(e *wire.Envelope) bool { change(e); return false }
					b.link.lose = a.link.lose
				})
				began := time.Now()
				_, err := a.ask(w.Context(), b.sessionOf(), []byte("one"), port.Repeatable)
				w.fails(err, session.ErrUnavailable)
				if text := fmt.Sprint(err); !strings.Contains(text, "node b:1 has protocol") || !strings.Contains(text, "same release") {
					w.Errorf("the caller got %v", err)
				}
				w.equal("the wait", time.Since(began), "0s")
				w.equal("what was performed", b.noted("operation"), "[]")
				for _, p := range []*peer{a, b} {
					w.equal("the lines in the log", p.logs.FilterMessageSnippet("another release").Len(), 1)
				}
			})
		})
	}
}

func TestASessionWithoutAnOwnerGoesToItsWorkspacesHome(t *testing.T) {
	simulate(t, func(w *world, a, b, c *peer) {
		const workspace = "wsp_one"
		session := a.sessionOf()
		created := commit(session, persistence.Head{}, "one")
		created.Listing.Scopes = []string{workspace}
		w.must(errors.Join(b.add(workspace, "home"), a.journal.Append(created), a.journal.Release(session)))
		synctest.Wait()
		w.fails(c.add(workspace, "checkpoint"), persistence.ErrFenced)
		w.equal("who is favoured", []bool{a.journal.Favoured(session), b.journal.Favoured(session)}, "[false true]")
		owner, err := c.ask(w.Context(), session, []byte("two"), port.AtMostOnce)
		w.equal("the owner", []any{string(owner), err}, "[b:1 <nil>]")
	})
}
