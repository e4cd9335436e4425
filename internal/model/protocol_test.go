package model

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

func stepMessage(e *Endpoint, deltas []Delta, reply Reply) session.Message {
	m := session.Message{Kind: session.AssistantMessage, Model: e.Ref, Parts: partsOf(deltas)}
	for _, call := range reply.Calls {
		m.Parts = append(m.Parts, session.Part{Kind: session.ToolPart, Call: call, Result: &session.Result{Output: []string{"out"}}})
	}
	return m
}

// A peer is a model that thinks, speaks and makes two calls at every step.
type peer struct {
	*Endpoint
	requests chan *scripted.Request
}

func newPeer(t *testing.T, p Protocol, provider, name string) peer {
	requests := make(chan *scripted.Request, 1)
	e := serve(t, func(r *scripted.Request) scripted.Reply {
		requests <- r
		return scripted.Reply{Redacted: true, Reasoning: []string{"h", "m"}, Text: []string{"a"}, Calls: []scripted.Call{
			{ID: "functions.read:0" + strings.Repeat("0", 64), Tool: "read", Arguments: argX}, {ID: "same", Tool: "read", Arguments: `{"a":`},
		}}
	})
	e.Protocol, e.Name, e.Ref = p, name, session.ModelRef{Provider: provider, ID: name}
	return peer{e, requests}
}

// step starts from the stored history, as a host does after a restart.
func (p peer) step(t *testing.T, prompt *Prompt, history ...session.Message) (*scripted.Request, session.Message) {
	t.Helper()
	client := NewClient()
	defer client.Close()
	c := client.NewConversation(p.Endpoint)
	for _, m := range history {
		c.Add(m)
	}
	var deltas []Delta
	// Not Stream, whose repair would hide a refusal.
	reply, err := c.exchange(t.Context(), prompt, func(d Delta) { deltas = append(deltas, d) })
	if err != nil {
		t.Fatal(err)
	}
	return <-p.requests, stepMessage(p.Endpoint, deltas, reply)
}

func eachProtocol(t *testing.T, test func(*testing.T, Protocol)) {
	for p, name := range map[Protocol]string{Chat: "chat", Messages: "messages", Responses: "responses", Gemini: "gemini", Converse: "converse"} {
		t.Run(name, func(t *testing.T) { test(t, p) })
	}
}

func TestSessionChangesModel(t *testing.T) {
	peers := []peer{
		newPeer(t, Chat, "c", "m"), newPeer(t, Messages, "a", "m"), newPeer(t, Messages, "a", "n"),
		newPeer(t, Responses, "o", "m"), newPeer(t, Responses, "o", "n"),
		newPeer(t, Gemini, "g", "m"), newPeer(t, Gemini, "g", "n"), newPeer(t, Converse, "b", "m"), newPeer(t, Converse, "b", "n"),
	}
	history := []session.Message{user("hi")}
	for round := range 3 {
		for _, p := range peers {
			req, m := p.step(t, &Prompt{}, history...)
			var reasoning string
			for _, m := range req.Messages {
				reasoning += m.Reasoning
			}
			if reasoning != strings.Repeat("hm", round) || req.Step() != len(history)-1 {
				t.Errorf("%s got the reasoning %q and %d steps in round %d", p.Ref, reasoning, req.Step(), round)
			}
			history = append(history, m)
		}
	}
}

func TestOddHistoriesAreAccepted(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol Protocol) {
		p := newPeer(t, protocol, "p", "m")
		_, full := p.step(t, &Prompt{}, user("hi"))
		thinking, late := full, full
		thinking.Parts = full.Parts[:1]
		late.Parts = []session.Part{text("a"), full.Parts[0], text(" ")}
		junk := assistant(session.Part{Kind: session.ReasoningPart, Text: "unsigned", Native: []byte(`{"signature":1,"x`)}, called("", "", "", nil))
		junk.Model = p.Ref
		history := []session.Message{assistant(text("first")), late, user(""), thinking, assistant(), user("a"), junk, user("b"), late}
		for i := range history {
			p.step(t, &Prompt{System: "s"}, history[:i+1]...)
		}
	})
}

func TestBreakpointsKeepThePrefix(t *testing.T) {
	p := newPeer(t, Messages, "p", "m")
	prompt := &Prompt{System: "s", Tools: []Tool{{Name: "read", Parameters: []byte(`{"properties":{}}`)}}}
	history := []session.Message{user("hi")}
	var cached string
	for i := range 4 {
		req, m := p.step(t, prompt, history...)
		spans := strings.Split(string(req.Body), breakpoint)
		if len(spans) != min(3+i, 4) || spans[len(spans)-1] != "}]}]}" || i > 0 && spans[0]+spans[1] != cached {
			t.Fatalf("%s\nhas no breakpoint at its end or after\n%s", req.Body, cached)
		}
		if !strings.Contains(spans[0], `"input_schema":{"properties":{},"type":"object"}`) {
			t.Errorf("got %s", spans[0])
		}
		cached, history = strings.Join(spans[:len(spans)-1], ""), append(history, m, user("steer"))
	}
}

func TestRefusedReasoningIsDropped(t *testing.T) {
	for _, protocol := range []Protocol{Messages, Responses, Converse} {
		p := newPeer(t, protocol, "p", "m")
		_, m := p.step(t, &Prompt{}, user("hi"))
		m.Parts[1].Text = "altered"
		if err := ask(t, p.Endpoint, &Prompt{}, user("hi"), m, m); err != nil {
			t.Fatal(err)
		}
		if req := <-p.requests; req.Messages[1].Reasoning != "" || req.Step() != 2 || bytes.Contains(req.Body, []byte(`"fc_`)) {
			t.Errorf("got %s", req.Body)
		}
	}
}

func TestChatReplaysNativeToItsModel(t *testing.T) {
	p := newPeer(t, Chat, "p", "m")
	call := called("a", "f", "{}", nil)
	call.Call.Native = `{"extraContent":{"s":1}}`
	m := assistant(session.Part{Kind: session.ReasoningPart, Native: []byte(`{"reasoningDetails":[{"d":1}]}`)}, call)
	for id, want := range map[string]string{"m": `[[{"d":1}],{"s":1}]`, "other": "[]"} {
		m.Model.ID = id
		req, _ := p.step(t, &Prompt{}, m)
		if got := gjson.GetBytes(req.Body, "messages.0.[reasoning_details,tool_calls.0.extra_content]").Raw; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestSummariesOfOneItemAreJoined(t *testing.T) {
	got := reasoningItem([]session.Part{
		{Text: "a", Native: []byte(`{"itemId":"r","reasoningEncryptedContent":null}`)},
		{Text: "b", Native: []byte(`{"itemId":"r","reasoningEncryptedContent":"e"}`)},
	})
	if got := gjson.GetBytes(got[1:], "[id,encrypted_content,summary.#.text]").Raw; got != `["r","e",["a","b"]]` {
		t.Errorf("got %s", got)
	}
}

func TestPromptOverrides(t *testing.T) {
	for _, protocol := range []Protocol{Chat, Messages, Responses} { // TestGeminiSettings has Gemini's.
		p := newPeer(t, protocol, "p", "m")
		p.APIKey, p.Headers = "key", map[string]string{"X-A": "model", "X-B": "model"}
		p.Body = map[string]json.RawMessage{"a": []byte("1"), "b": []byte("1"), "tool_choice": []byte(`"auto"`)}
		req, _ := p.step(t, &Prompt{
			Tools: []Tool{{Name: "f"}}, NoCalls: true,
			Headers: map[string]string{"x-a": "agent"}, Body: map[string]json.RawMessage{"a": []byte("2"), "model": []byte(`"x"`)},
		}, user("hi"))
		h := req.Header
		got := fmt.Sprintln(h.Get("X-A"), h.Get("X-B"), gjson.GetBytes(req.Body, "[a,b,tool_choice]").Raw, req.Model, req.Tools, h.Get("Authorization")+h.Get("X-Api-Key"))
		want := "agent model [2,1,\"none\"] m [f] Bearer key\n"
		if protocol == Messages {
			want = "agent model [2,1,{\"type\":\"none\"}] m [f] key\n"
		}
		if got != want || bytes.Contains(req.Body, []byte("auto")) || p.Headers["X-A"] != "model" {
			t.Errorf("got %s from %s", got, req.Body)
		}
	}
}

func TestMediaBecomesANote(t *testing.T) {
	image := func(size int) session.File {
		return session.File{Name: "a", MIME: "image/png", Data: make([]byte, size)}
	}
	eachProtocol(t, func(t *testing.T, protocol Protocol) {
		p := newPeer(t, protocol, "p", "m")
		p.NoImages, p.NoPDFs = true, true
		req, _ := p.step(t, &Prompt{}, user("", image(1), session.File{MIME: pdfType, Data: []byte("%")}))
		if strings.Count(req.Prompt(), "cannot read") != 2 || bytes.Contains(req.Body, []byte("base64")) {
			t.Errorf("got %s", req.Body)
		}
	})
	const largest = maxMessagesImage / 4 * 3
	c := (&Conversation{endpoint: &Endpoint{Protocol: Messages}}).contentOf(user("", image(largest), image(largest+1)).Input)
	if len(c.media) != 1 || !strings.Contains(c.text, "too large") {
		t.Errorf("got %d images and %q", len(c.media), c.text)
	}
}

func TestTokens(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol Protocol) {
		c := NewClient().NewConversation(&Endpoint{Protocol: protocol})
		c.Add(user(strings.Repeat("word", 1000), session.File{MIME: "image/png", Data: make([]byte, 1<<20)}))
		if got := c.Tokens() - 1000 - imageTokens; got < 0 || got > 100 {
			t.Errorf("got %d", c.Tokens())
		}
	})
}
