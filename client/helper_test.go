package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// story tells events in a few words each. It joins the pieces of a text, marks
// what subagents did with ">", and leaves out what depends on the connection or on speed.
type story struct {
	root  string
	words []string
	last  Event
}

func (s *story) add(e Event) {
	word := string(e.Kind)
	switch e.Kind {
	case EventReconnecting, EventStreamed, EventOutput:
		return
	case EventText, EventReasoning:
		if continues(s.last, e) {
			s.words[len(s.words)-1] += e.Text
			return
		}
		word += " " + e.Text
	case EventCall:
		word += " " + e.Tool
	case EventResult:
		word = strings.TrimSpace(word + " " + e.Text)
	case EventAsked, EventSettled:
		word += " " + e.Request.Action
	}
	if e.Session != s.root {
		word = ">" + word
	}
	s.words, s.last = append(s.words, word), e
}

func (s *story) String() string { return strings.Join(s.words, " | ") }

// tells reads a turn to its end.
func tells(t *testing.T, turn *Turn, want string, outcome error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	s, end := story{root: turn.session}, error(nil)
	for e, err := range turn.Events(ctx) {
		end = err
		if err == nil {
			s.add(e)
		}
	}
	equal(t, "the events", s.String(), want)
	if !errors.Is(end, outcome) {
		t.Errorf("the turn ended with %v, want %v", end, outcome)
	}
}

// soFar takes the events that a turn has, once all on the fake clock is at rest.
func soFar(turn *Turn) string {
	synctest.Wait()
	s := story{root: turn.session}
	for e, ok, _ := turn.pop(); ok; e, ok, _ = turn.pop() {
		s.add(e)
	}
	return s.String()
}

// onBoth runs a test on a fake clock, against a fake of each server.
func onBoth(t *testing.T, test func(t *testing.T, f *fake)) {
	for _, troupe := range []bool{true, false} {
		t.Run(fmt.Sprint("troupe=", troupe), func(t *testing.T) { on(t, troupe, test) })
	}
}

func on(t *testing.T, troupe bool, test func(t *testing.T, f *fake)) {
	synctest.Test(t, func(t *testing.T) { test(t, newFake(t, troupe)) })
}

func closeAtEnd(t *testing.T, c *Client) *Client {
	t.Cleanup(func() { _ = c.Close(context.Background()) })
	return c
}
