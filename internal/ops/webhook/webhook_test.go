package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/codec"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

const secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"

// world is a journal, and a receiver with no network between them.
type world struct {
	t       *testing.T
	journal port.Journal
	sender  *Sender
	answer  func(*http.Request, data) int
	age     time.Duration // of new events

	mu      sync.Mutex
	asked   []data
	results map[string]int
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// inWorld runs a test on a fake clock.
func inWorld(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		stored, err := persistence.Open("data", persistence.Options{FS: vfs.NewMem()})
		must(t, err)
		defer stored.Close()
		journal := port.SingleJournal(stored)
		receiver, err := NewReceiver("http://receiver.invalid/", secret)
		must(t, err)
		w := &world{t: t, journal: journal, results: map[string]int{}, answer: func(*http.Request, data) int { return http.StatusOK }}
		receiver.http.Transport = w
		w.sender = &Sender{Receiver: receiver, Journal: journal, Replay: w.replay, Logger: zap.NewNop(), Count: func(result string) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.results[result]++
		}}
		test(t, w)
	})
}

func (w *world) RoundTrip(r *http.Request) (*http.Response, error) {
	var b body[data]
	if err := json.NewDecoder(r.Body).Decode(&b); err != nil {
		return nil, err
	}
	w.mu.Lock()
	w.asked = append(w.asked, b.Data)
	w.mu.Unlock()
	answer := httptest.NewRecorder()
	answer.Header().Set("Location", "/elsewhere")
	answer.WriteHeader(w.answer(r, b.Data))
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return answer.Result(), nil
}

func (w *world) replay(id string, from uint64, visit func(session.Event) bool) error {
	return w.journal.Replay(id, from, func(_ uint64, record []byte) bool {
		e, err := codec.Decode(record)
		return err == nil && visit(e)
	})
}

// announce does the first half of a commit, and returns the second.
func (w *world) announce(id string, data session.Data) (land func()) {
	head, err := w.journal.Head(id)
	must(w.t, err)
	e := session.Event{Session: id, Seq: head.Next, Time: session.Millis(time.Now().Add(-w.age).UnixMilli()), Data: data}
	must(w.t, Announce(w.journal, &session.Info{ID: id}, []session.Event{e}))
	return func() {
		record, err := codec.Encode(e)
		must(w.t, err)
		must(w.t, w.journal.Append(&persistence.Commit{Stream: id, Seq: e.Seq, Records: [][]byte{record}}))
	}
}

func (w *world) finish(id, execution string) {
	w.announce(id, session.ExecutionEnded{Execution: execution})()
}

// run sends for a while, and returns the executions that the receiver was told of.
func (w *world) run(while time.Duration) (told []string) {
	ctx, cancel := context.WithTimeout(w.t.Context(), while)
	defer cancel()
	w.asked = nil
	w.sender.Run(ctx)
	for _, d := range w.asked {
		told = append(told, d.Execution)
	}
	return told
}

func (w *world) expect(while time.Duration, want ...string) {
	w.t.Helper()
	if told := w.run(while); !slices.Equal(told, want) {
		w.t.Errorf("the receiver was told of %q, want %q", told, want)
	}
}

func TestTheSignatureIsThatOfStandardWebhooks(t *testing.T) {
	receiver, err := NewReceiver("https://receiver.invalid", secret)
	must(t, err)
	// This is the test vector of the standard's own libraries.
	got := receiver.sign("msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", []byte(`{"test": 2432232314}`))
	if want := "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestABadReceiverIsRefusedWithoutBeingQuoted(t *testing.T) {
	for _, c := range [][2]string{{"ftp://a/PRIVATE", secret}, {"http://a/%PRIVATE", secret}, {"http://a", ""}, {"http://a", "whsec_PRIVATE0"}} {
		if _, err := NewReceiver(c[0], c[1]); err == nil || strings.Contains(err.Error(), "PRIVATE") {
			t.Errorf("%q: %v", c, err)
		}
	}
}

func TestOnlyWhatAPersonMustKnowIsANotice(t *testing.T) {
	ended, held := session.ExecutionEnded{}, session.Held{State: session.Unknown}
	for _, c := range []struct {
		parent string
		events []session.Data
		want   string
	}{
		{"", []session.Data{session.StepEnded{}, held, ended}, "unknown,finished,"},
		{"", []session.Data{held, session.Resumed{Unasked: true}}, ""},
		{"", []session.Data{session.Paused{}}, "budget,"},
		{"ses_parent", []session.Data{session.Asked{Request: session.Request{Questions: make([]session.Question, 1)}}, ended}, "question,"},
	} {
		var events []session.Event
		for _, data := range c.events {
			events = append(events, session.Event{Data: data})
		}
		var got strings.Builder
		for _, n := range noticesOf(&session.Info{Setup: session.Setup{Parent: c.parent}}, events) {
			var b body[data]
			must(t, json.Unmarshal(n.Body, &b))
			got.WriteString(cmp.Or(b.Data.Reason, "finished") + ",")
		}
		if got.String() != c.want {
			t.Errorf("%v: got %q, want %q", c.events, got.String(), c.want)
		}
	}
}

func TestANoticeWaitsForItsEvent(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		land := w.announce("ses_a", session.ExecutionEnded{Execution: "late"})
		w.expect(2 * appendWindow)
		land()
		w.expect(time.Minute, "late")

		w.announce("ses_a", session.ExecutionEnded{Execution: "lost in a crash"})
		time.Sleep(time.Second)
		w.finish("ses_a", "recovered")
		w.expect(time.Second, "recovered")

		w.finish("ses_a", "deleted")
		must(t, w.journal.Erase("ses_a", 0))
		w.expect(time.Second, "deleted")
		if head, _ := w.journal.Head(streamPrefix + "ses_a"); !head.Erased {
			t.Error("an empty outbox is kept")
		}
	})
}

// A crash, or a backup that copies the outbox after its session, leaves such a notice.
func TestANoticeBeyondItsSessionsEndHoldsUpNoOther(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		lost := session.Event{Seq: 30, Time: session.Millis(time.Now().UnixMilli()), Data: session.ExecutionEnded{Execution: "lost"}}
		must(t, Announce(w.journal, &session.Info{ID: "ses_a"}, []session.Event{lost}))
		w.expect(3 * time.Minute)
		w.finish("ses_a", "next")
		w.expect(time.Second, "next")
	})
}

func TestAnOutboxThatHasGrownIsNotErased(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.finish("ses_a", "first")
		stale := &outbox{journal: w.journal, stream: streamPrefix + "ses_a"}
		must(t, stale.read())
		w.finish("ses_a", "second")
		if err := stale.advance(0); !errors.Is(err, persistence.ErrFenced) {
			t.Errorf("the erasure gave %v", err)
		}
		w.expect(time.Second, "first", "second")
	})
}

func TestARefusedNoticeHoldsUpOnlyItsSessionAndIsGivenUp(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.answer = func(_ *http.Request, d data) int {
			if d.Execution == "refused" {
				return http.StatusTemporaryRedirect
			}
			return http.StatusOK
		}
		w.finish("ses_a", "refused")
		w.finish("ses_a", "next")
		w.expect(time.Second, "refused")
		w.finish("ses_b", "other")
		w.expect(pollInterval, "other")
		// Delays of 2, 4, 8 and 16 s have passed by then, and one of 32 s has not.
		w.expect(35*time.Second, "refused", "refused", "refused", "refused")
		w.age = maxAge + time.Second
		w.finish("ses_c", "refused")
		w.finish("ses_c", "next")
		w.expect(2*failurePause, "refused", "next")
		if got := fmt.Sprint(w.results); got != "map[abandoned:1 delivered:2 failed:5]" {
			t.Error(got)
		}
	})
}

func TestABadReceiverGetsFewRequestsAndThenAll(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		const sessions = maxBatch + 1
		for i := range sessions {
			w.finish(fmt.Sprint("ses_", i), fmt.Sprint(i))
		}
		w.answer = func(r *http.Request, _ data) int { <-r.Context().Done(); return http.StatusOK }
		if told := w.run(requestTimeout + 2*failurePause); len(told) != 2*maxSending {
			t.Errorf("one that hangs got %d requests", len(told))
		}
		w.answer = func(*http.Request, data) int { return http.StatusInternalServerError }
		if told := w.run(failurePause * 5 / 2); len(told) != 3*maxSending {
			t.Errorf("one that fails got %d requests", len(told))
		}
		w.answer = func(*http.Request, data) int { return http.StatusNoContent }
		if told := w.run(time.Minute); len(told) != sessions || w.results[Delivered] != sessions {
			t.Errorf("one that is back got %d requests: %v", len(told), w.results)
		}
	})
}

func TestTheDelayIsBounded(t *testing.T) {
	if d := delay(1000); d > maxDelay || d < maxDelay/2 {
		t.Errorf("it is %v", d)
	}
}

func TestANoticeOfAPermissionHasItsPreview(t *testing.T) {
	for _, command := range []string{"echo a > notes.txt", strings.Repeat("x", 1<<20)} {
		preview := &session.Preview{Tool: "shell", Directory: "/srv", Command: command}
		e := session.Event{Data: session.Asked{Request: session.Request{Action: "shell", Preview: preview}}}
		text := string(noticesOf(&session.Info{}, []session.Event{e})[0].Body)
		want := `"action":"shell","preview":{"tool":"shell","directory":"/srv","command":"echo a \u003e notes.txt"}`
		if len(command) > maxPreviewBytes {
			want = `"preview":{"tool":"shell","tooLarge":true}`
		}
		if !strings.Contains(text, want) {
			t.Errorf("got %.300s, want %s", text, want)
		}
	}
}

func TestATasksEndIsSentOnceHoweverOftenItIsAnnounced(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		ended := session.Task{Session: "ses_a", Ended: session.Millis(time.Now().UnixMilli())}
		for _, want := range []int{1, 0} {
			must(t, AnnounceTask(w.journal, "first", ended))
			must(t, AnnounceTask(w.journal, "first", ended))
			if told := w.run(time.Minute); len(told) != want {
				t.Errorf("the receiver got %d notices, want %d", len(told), want)
			}
		}
	})
}
