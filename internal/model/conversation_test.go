package model

import (
	"bytes"
	"encoding/json"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

func assistant(parts ...session.Part) session.Message {
	return session.Message{Kind: session.AssistantMessage, Model: session.ModelRef{Provider: "p"}, Parts: parts}
}

func text(s string) session.Part { return session.Part{Kind: session.TextPart, Text: s} }

func called(id, tool, arguments string, result *session.Result) session.Part {
	return session.Part{Kind: session.ToolPart, Call: session.Call{ID: id, Tool: tool, Arguments: arguments}, Result: result}
}

var thought = session.Part{Kind: session.ReasoningPart, Field: "reasoning", Text: "hm"}

// sent returns the request that an endpoint, after adjust, receives.
func sent(t *testing.T, adjust func(*Endpoint), p *Prompt, history ...session.Message) *scripted.Request {
	t.Helper()
	got := make(chan *scripted.Request, 1)
	e := serve(t, func(r *scripted.Request) scripted.Reply { got <- r; return scripted.Say("ok") })
	if adjust != nil {
		adjust(e)
	}
	if err := ask(t, e, p, history...); err != nil {
		t.Fatal(err)
	}
	return <-got
}

func TestHistoryIsWellFormed(t *testing.T) {
	discarded := assistant(text("never seen"))
	discarded.Discarded = true
	foreign := assistant(thought, text("from afar"))
	foreign.Model.Provider = "other"

	got := sent(t, nil, &Prompt{System: "be brief"},
		user(" "), assistant(), assistant(text("\n")), assistant(thought), discarded,
		session.Message{Kind: session.IdleMessage},
		session.Message{Kind: session.SyntheticMessage, Input: session.Input{Text: "note\x00\xff"}},
		assistant(thought,
			called("a", "read", argX, &session.Result{Output: []string{"one", "two"}}),
			called("b", "no such.tool", `{"a":`, &session.Result{Failure: &session.Failure{Message: "bad"}, Output: []string{"so far"}}),
			called("c", "", "", &session.Result{}),
			called("d", "read", "[]", nil)),
		foreign,
	).Messages
	want := []scripted.Message{
		{Role: "system", Text: "be brief"},
		{Role: "user", Text: noText},
		{Role: "user", Text: "note\x00\uFFFD"},
		{Role: "assistant", Reasoning: "hm", Calls: []scripted.Call{
			{ID: "a", Tool: "read", Arguments: argX}, {ID: "b", Tool: "no_such_tool", Arguments: "{}"},
			{ID: "c", Tool: "unnamed", Arguments: "{}"}, {ID: "d", Tool: "read", Arguments: "{}"},
		}},
		{Role: "tool", CallID: "a", Text: "one\ntwo"},
		{Role: "tool", CallID: "b", Text: "bad\nso far"},
		{Role: "tool", CallID: "c", Text: noOutput},
		{Role: "tool", CallID: "d", Text: noResult},
		{Role: "assistant", Text: "from afar"},
	}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(scripted.Message{})); diff != "" {
		t.Error(diff)
	}
}

func TestEndpointOptions(t *testing.T) {
	const start, usage = `{"model":"m","stream":true`, `,"stream_options":{"include_usage":true}`
	const messages = `,"messages":[{"role":"assistant","content":"a","reasoning":"hm"}]}`
	for want, adjust := range map[string]func(*Endpoint){
		start + usage + messages:                                              nil,
		start + `,"max_tokens":9` + messages:                                  func(e *Endpoint) { e.NoStreamUsage, e.MaxOutput, e.MaxTokensField = true, 9, "max_tokens" },
		start + usage + strings.Replace(messages, "reasoning", "thinking", 1): func(e *Endpoint) { e.ReasoningField = "thinking" },
		start + `,"max_completion_tokens":1,"seed":2,"stream_options":{}` + messages: func(e *Endpoint) {
			e.MaxOutput = 9
			e.Body = map[string]json.RawMessage{
				"seed": []byte("2"), "max_completion_tokens": []byte("1"), "stream_options": []byte("{}"), "messages": []byte("[]"),
			}
		},
	} {
		if got := sent(t, adjust, &Prompt{}, assistant(thought, text("a"))).Body; string(got) != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}
}

func TestBrokenJSONIsNotSent(t *testing.T) {
	e := serve(t, sayOK)
	err := ask(t, e, &Prompt{Tools: []Tool{{Name: "read", Parameters: []byte("{")}}}, user("hi"))
	wantFailure(t, err, FailureInvalidRequest, false, `tool "read"`)
	e.Body = map[string]json.RawMessage{"seed": nil}
	err = ask(t, e, &Prompt{}, user("hi"))
	wantFailure(t, err, FailureInvalidRequest, false, `field "seed"`)
}

func TestRequestsGrowOnlyAtTheirEnd(t *testing.T) {
	prompt := &Prompt{System: "s", Tools: []Tool{{Name: "read"}}}
	client := NewClient()
	defer client.Close()
	var sessions sync.WaitGroup
	for range 4 {
		bodies := make(chan []byte, 1)
		e := serve(t, func(r *scripted.Request) scripted.Reply { bodies <- r.Body; return scripted.Say("ok") })
		e.Body = map[string]json.RawMessage{"a": []byte("1"), "b": []byte("2"), "c": []byte("3")}
		sessions.Go(func() {
			c := client.NewConversation(e)
			var prefix []byte
			for range 10 {
				c.Add(user("more"))
				if _, err := c.Stream(t.Context(), prompt, func(Delta) {}); err != nil {
					t.Error(err)
					return
				}
				body := <-bodies
				if !bytes.HasPrefix(body, prefix) {
					t.Errorf("%s\ndoes not begin with\n%s", body, prefix)
				}
				prefix = bytes.TrimSuffix(body, []byte("]}"))
			}
		})
	}
	sessions.Wait()
}
