package slots

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/base/fair"
	"github.com/troupe/troupe/internal/port"
)

// world is a cluster whose nodes are "1" (the oldest), "2" and "3", and whose calls say when they
// get their slots.
type world struct {
	t           *testing.T
	concurrency int
	services    map[string]*Service
	inboxes     map[string]chan port.Message

	mu    sync.Mutex
	nodes []port.Peer
	// cutOff has the nodes that have lost the quorum, and lose says which messages are lost.
	cutOff  map[string]bool
	lose    func(from, to string) bool
	sent    int
	granted []string
	held    map[string]Slot
}

type messenger struct {
	*world
	self string
}

func (m messenger) Nodes() []port.Peer {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.cutOff[m.self] {
		return nil
	}
	return slices.Clone(m.nodes)
}

func (m messenger) Tell(to string, body []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sent++
	if !m.cutOff[m.self] && !m.cutOff[to] && !m.lose(m.self, to) {
		m.inboxes[to] <- port.Message{From: m.self, Body: body}
	}
}

func (m messenger) Messages() <-chan port.Message { return m.inboxes[m.self] }

func run(t *testing.T, concurrency int, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{
			t: t, concurrency: concurrency, services: map[string]*Service{}, inboxes: map[string]chan port.Message{},
			cutOff: map[string]bool{}, lose: func(_, _ string) bool { return false }, held: map[string]Slot{},
		}
		for _, address := range []string{"1", "2", "3"} {
			w.nodes = append(w.nodes, port.Peer{Address: address})
			w.inboxes[address] = make(chan port.Message, 4096)
			w.services[address] = New(address, messenger{w, address}, clock.System{})
		}
		for _, s := range w.services {
			go s.Run(t.Context())
		}
		test(w)
	})
}

func (w *world) change(edit func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	edit()
}

// acquire makes a call such as "2a7": a node, a user and a number. With "+own" it has the user's own key.
func (w *world) acquire(ctx context.Context, name string) (Slot, error) {
	r := Request{Provider: "p", Concurrency: w.concurrency, Claim: func() fair.Claim { return fair.Claim{User: name[1:2]} }}
	if strings.HasSuffix(name, "+own") {
		r.Account = name[1:2]
	}
	return w.services[name[:1]].Acquire(ctx, r)
}

func (w *world) call(names ...string) {
	for _, name := range names {
		go func() {
			if slot, err := w.acquire(w.t.Context(), name); err == nil {
				w.change(func() {
					w.granted = append(w.granted, name)
					w.held[name] = slot
				})
			}
		}()
		synctest.Wait()
	}
}

func (w *world) release(name string, pause time.Duration) {
	var slot Slot
	w.change(func() { slot = w.held[name] })
	slot.Release(pause)
	synctest.Wait()
}

// after lets time pass, and checks which calls have got a slot since the last check.
func (w *world) after(d time.Duration, want ...string) {
	w.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	slices.Sort(w.granted)
	if !slices.Equal(w.granted, want) {
		w.t.Fatalf("slots went to %q, want %q", w.granted, want)
	}
	w.granted = nil
}

func TestSlotsAreSharedByUserAcrossNodes(t *testing.T) {
	run(t, 2, func(w *world) {
		w.call("2a1", "2a2", "1a3", "3a4", "3b1")
		w.after(0, "2a1", "2a2") // The idle nodes have held none back.
		w.after(time.Minute)
		w.release("2a1", 0)
		w.after(0, "3b1")
		w.release("3b1", 0)
		w.after(0, "1a3")
	})
}

func TestAnInterruptEndsAWaitAndLeavesNothing(t *testing.T) {
	run(t, 1, func(w *world) {
		giveUp := func() {
			ctx, cancel := context.WithTimeout(w.t.Context(), time.Second)
			defer cancel()
			if _, err := w.acquire(ctx, "2x1"); !errors.Is(err, context.DeadlineExceeded) {
				w.t.Fatal(err)
			}
		}
		w.call("1a1")
		giveUp()
		w.release("1a1", 2*time.Second)
		giveUp()
		w.call("3b1")
		w.after(time.Second, "1a1", "3b1")
		w.release("3b1", 0)
		w.after(time.Minute)
		w.sent = 0
		w.after(time.Minute)
		if s := w.services["2"]; w.sent != 0 || len(s.listeners)+len(s.node.tickets)+len(s.node.pools) != 0 {
			w.t.Errorf("an idle cluster sent %d messages, and a node has %+v", w.sent, s.node)
		}
	})
}

func TestACallWithNoLimitCostsNothing(t *testing.T) {
	s := New("1", nil, nil) // It would panic at any step.
	slot, err := s.Acquire(t.Context(), Request{Provider: "p"})
	if err != nil {
		t.Fatal(err)
	}
	slot.Release(0)
}

func TestTheSlotsOfALostNodeComeBackWithItsLease(t *testing.T) {
	for i, lost := range []string{"1", "2"} { // The first is the arbiter.
		run(t, 2, func(w *world) {
			w.call(lost+"a1", "3a2", lost+"b1", "3c1", "3c2")
			w.after(0, lost+"a1", "3a2")
			w.change(func() { w.cutOff[lost] = true })
			w.after(4 * time.Second)
			w.change(func() { w.nodes[i].Silent = true })
			w.after(time.Second) // Its call may still be at the provider.
			w.release("3a2", 0)
			w.after(10*time.Second, "3c1")
			w.change(func() { w.nodes = slices.Delete(w.nodes, i, i+1) })
			w.after(beatInterval, "3c2")
		})
	}
}

func TestANodeThatCannotReachTheArbiterGoesOnAndComesBack(t *testing.T) {
	run(t, 2, func(w *world) {
		w.call("2a1")
		w.change(func() { w.lose = func(from, to string) bool { return from+to == "13" || from+to == "31" } })
		w.call("3b1", "3b2")
		w.after(maxUnanswered, "2a1")
		w.after(uplinkTimeout+maxRollCall+3*beatInterval, "3b1") // It leaves room for what node 2 holds.
		w.change(func() { w.lose = func(_, _ string) bool { return false } })
		w.after(time.Second)
		if up := w.services["3"].node.uplink; up.to != "1" {
			w.t.Errorf("its arbiter is node %s", up.to)
		}
	})
}

func TestTheLimitHoldsWhileMessagesAreLostAndTheArbiterChanges(t *testing.T) {
	for _, every := range []int{7, 11, 23} {
		run(t, 3, func(w *world) {
			sent := map[string]int{}
			w.change(func() {
				w.lose = func(from, to string) bool {
					sent[from+to]++
					return sent[from+to]%every == 0
				}
			})
			var calls sync.WaitGroup
			running, most := 0, 0
			for i := range 90 {
				calls.Go(func() {
					time.Sleep(time.Duration(i%30) * time.Second)
					slot, _ := w.acquire(w.t.Context(), fmt.Sprintf("%d%c", i%3+1, 'a'+i%4))
					w.change(func() {
						running++
						most = max(most, running)
					})
					time.Sleep(time.Duration(i%7) * 400 * time.Millisecond)
					w.change(func() { running-- })
					slot.Release(0)
				})
			}
			for range 9 {
				time.Sleep(3100 * time.Millisecond)
				w.change(func() { w.nodes = append(w.nodes[1:], w.nodes[0]) })
			}
			calls.Wait()
			if most != 3 {
				w.t.Errorf("with one message in %d lost, %d calls ran at once, want 3", every, most)
			}
		})
	}
}

func TestAPauseBelongsToItsAccountOnEveryNode(t *testing.T) {
	for _, concurrency := range []int{0, 8} {
		run(t, concurrency, func(w *world) {
			w.call("2a1+own")
			w.release("2a1+own", time.Minute)
			w.call("1a2+own", "3b1", "3b2+own")
			w.after(0, "2a1+own", "3b1", "3b2+own")
			w.release("3b1", 2*time.Minute)
			w.call("1c1", "1c2+own")
			w.after(time.Minute-time.Millisecond, "1c2+own")
			w.after(time.Millisecond, "1a2+own")
			w.after(time.Minute, "1c1")
		})
	}
}

func TestASlotThatARefusalFreesIsNotUsedByItsAccount(t *testing.T) {
	run(t, 1, func(w *world) {
		w.call("2a1", "3a2", "1b1+own")
		w.after(0, "2a1")
		w.release("2a1", time.Minute)
		w.after(0, "1b1+own")
		w.release("1b1+own", 0)
		w.after(time.Second)
		w.after(time.Minute, "3a2")
	})
}

func TestAfterAPauseCallsGoAFewAtATimeAndByUser(t *testing.T) {
	run(t, 0, func(w *world) {
		w.call("1x1", "1x2")
		w.release("1x1", time.Minute)
		w.call("1a1", "1a2", "1a3", "1a4", "1a5", "1a6", "1b1", "1b2")
		w.after(time.Second, "1x1", "1x2")
		w.release("1x2", time.Minute) // It was sent before the pause.
		w.after(time.Minute-time.Second, "1a1")
		w.after(rampStep, "1a2", "1b1")
		w.release("1a1", 0)
		w.after(0, "1a3", "1b2")
		w.release("1a2", time.Minute)
		w.after(time.Minute - time.Second)
		w.after(time.Second+rampStep, "1a4", "1a5", "1a6")
	})
}
