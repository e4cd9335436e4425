package actors

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/lag"
	"github.com/troupe/troupe/persistence"
)

func TestAKeyInAFileIsRedacted(t *testing.T) {
	const key = "sk-0123456789abcdef"
	t.Setenv("OPENAI_API_KEY", key)
	w := start(t, script{"go": calls(shell("cat notes"))})
	must(t, os.WriteFile(filepath.Join(w.dir, "notes"), []byte("key: "+key), 0o600))
	equal(t, w.chat().turn("go").transcript()[1], "assistant: shell=key: [redacted]")
}

func TestWhatTheHostPutsInAPromptIsRedacted(t *testing.T) {
	const key = "sk-0123456789abcdef"
	t.Setenv("OPENAI_API_KEY", key)
	w := start(t, nil, configured("\"commands\":{\"do\":{\"template\":\"!`cat notes`\"}}"))
	notes := filepath.Join(w.dir, "notes")
	must(t, os.WriteFile(notes, []byte("key: "+key), 0o600))
	item, err := w.chat().send(Prompt{Command: "do", Files: []session.File{{URI: "file://" + notes}}})
	must(t, err)
	equal(t, item.Input.Text, "key: [redacted]")
	equal(t, string(item.Input.Files[0].Data), "key: [redacted]")
}

func TestAReplyThatWasFilteredIsNoSuccess(t *testing.T) {
	const body = "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"content_filter\"}]}\n\ndata: [DONE]\n\n"
	w := start(t, script{"filtered": {{Status: 200, Body: body}}})
	equal(t, w.chat().turn("filtered").transcript()[2], "idle: failed !provider.content-filter")
}

func TestADamagedSessionCanBeDeleted(t *testing.T) {
	w := start(t, nil)
	must(t, w.parts.Journal.Append(&persistence.Commit{Stream: "ses_damaged", Epoch: 1, Records: [][]byte{[]byte("junk")}}))
	if err := errOf(w.Info(w.ctx, "ses_damaged")); !errors.Is(err, persistence.ErrCorrupt) {
		t.Fatalf("got %v", err)
	}
	must(t, w.Delete(w.ctx, "ses_damaged"))
	if err := errOf(w.Info(w.ctx, "ses_damaged")); !errors.Is(err, session.ErrNotFound) {
		t.Errorf("got %v", err)
	}
}

func TestAnOverloadHoldsAndShedsPromptsButNotInterrupts(t *testing.T) {
	// With no limit the host runs no probe of its own, and any lag is over it.
	w := start(t, script{"stall": stalls("Half")}, configured(`"limits":{"max_lag":0}`))
	busy, next := w.chat().prompt("stall"), w.chat()
	w.parts.Gate.Lag.Observe(time.Now(), time.Minute)
	results := make(chan error)
	for range lag.MaxWaiting + 1 {
		go func() { results <- errOf(next.send(Prompt{ID: "msg_held", Text: "held"})) }()
	}
	if err := <-results; !errors.Is(err, session.ErrLimit) {
		t.Fatalf("got %v", err)
	}
	equal(t, busy.interrupt(Interrupt{}), true)
	equal(t, busy.wait().status().Info.Outcome, session.Interrupted)
	equal(t, len(next.messages()), 0)

	w.parts.Gate.Lag.Open()
	for range lag.MaxWaiting {
		must(t, <-results)
	}
	next.wait().wantTranscript("user: held", "assistant: done", "idle: succeeded")
}

func TestAnInterruptReachesAPromptThatAnOverloadHolds(t *testing.T) {
	w := start(t, nil, configured(`"limits":{"max_lag":0}`))
	c := w.chat()
	w.parts.Gate.Lag.Observe(time.Now(), time.Minute)
	result := make(chan error)
	go func() { result <- errOf(c.send(Prompt{Text: "held"})) }()
	w.eventually("the prompt to be held", func() bool { return c.interrupt(Interrupt{}) })
	if err := <-result; !errors.Is(err, session.ErrConflict) {
		t.Fatalf("got %v", err)
	}
	equal(t, len(c.log()), 1)
}
