package model

import (
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

// splitThinking sends text through a splitter, in pieces of size bytes.
func splitThinking(t *testing.T, text string, size int, mayBeOpen bool) (reasoning, answer string) {
	s := thinkSplitter{mayBeOpen: mayBeOpen, onDelta: func(d Delta) {
		if d.Text == "" || d.Ordinal != 0 || (d.Kind == session.ReasoningPart && answer != "") {
			t.Errorf("got %+v after the answer %q", d, answer)
		}
		if d.Kind == session.ReasoningPart {
			reasoning += d.Text
		} else {
			answer += d.Text
		}
	}}
	for ; text != ""; text = text[min(size, len(text)):] {
		s.write(Delta{Kind: session.TextPart, Text: text[:min(size, len(text))]})
	}
	s.flush()
	return reasoning, answer
}

var thinkCases = []struct{ text, reasoning, answer string }{
	{"<think>a < b</think>So.", "a < b", "So."},
	{"\n<think>\nhm\n</think>\n\nSo.\n", "\nhm\n", "So.\n"},
	{"<think>\n\n</think>\n\nSo.", "", "So."},
	{"<think>a</think> <think>b</think>c", "ab", "c"},
	{"<think>a<</thin</think><b>", "a<</thin", "<b>"},
	{"<think>cut </thi", "cut </thi", ""},
	{"<think>a</think>Write `<think>b</think>`.", "a", "Write `<think>b</think>`."},
	{"```\n<think>a</think>\n```", "", "```\n<think>a</think>\n```"},
	{"  <thinker>", "", "  <thinker>"},
	{"<thi", "", "<thi"},
	{strings.Repeat(" ", maxSpaces+1) + "<think>", "", strings.Repeat(" ", maxSpaces+1) + "<think>"},
}

func TestThinkTags(t *testing.T) {
	for _, tc := range thinkCases {
		wantSplit(t, tc.text, false, tc.reasoning, tc.answer)
		wantSplit(t, tc.text, true, tc.reasoning, tc.answer)
	}
}

func wantSplit(t *testing.T, text string, mayBeOpen bool, reasoning, answer string) {
	t.Helper()
	for size := 1; size <= len(text); size++ {
		if r, a := splitThinking(t, text, size, mayBeOpen); r != reasoning || a != answer {
			t.Errorf("%q in pieces of %d gave %q and %q", text, size, r, a)
		}
	}
}

func TestABlockThatThePromptOpened(t *testing.T) {
	const reply = "hm\n</think>\n\nSo </think>."
	wantSplit(t, reply, true, "hm\n", "So </think>.")
	wantSplit(t, reply, false, "", reply)
	wantSplit(t, "No thought.", true, "", "No thought.")

	own := chatDelta(`{"reasoning_content":"own"}`)
	for first, want := range map[string]string{"": "So </think>.", own: reply} {
		_, m := record(t, "p/QwQ-32B", first+chatDelta(fmt.Sprintf(`{"content":%q}`, reply))+finish("stop")).step(t, &Prompt{}, user("hi"))
		if got := textOf(m.Parts, session.TextPart); got != want {
			t.Errorf("the answer after %q is %q", first, got)
		}
	}
}

func FuzzThinkTags(f *testing.F) {
	for _, tc := range thinkCases {
		f.Add(tc.text, uint8(2), true)
	}
	f.Fuzz(func(t *testing.T, text string, size uint8, mayBeOpen bool) {
		reasoning, answer := splitThinking(t, text, len(text), mayBeOpen)
		if r, a := splitThinking(t, text, int(size)+1, mayBeOpen); r != reasoning || a != answer {
			t.Errorf("got %q and %q in pieces, but %q and %q whole", r, a, reasoning, answer)
		}
		hasBlock := (mayBeOpen && strings.Contains(text, thinkClose)) || strings.HasPrefix(strings.TrimLeft(text, spaces), thinkOpen)
		if !strings.HasSuffix(text, answer) || (!hasBlock && answer != text) {
			t.Errorf("the answer became %q", answer)
		}
	})
}

func TestThinkTagsAreReplayedToTheirModel(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol Protocol) {
		requests := make(chan *scripted.Request, 1)
		p := peer{requests: requests, Endpoint: serve(t, func(r *scripted.Request) scripted.Reply {
			requests <- r
			return scripted.Reply{Reasoning: []string{"own"}, Text: []string{"<th", "ink>hm</", "think>", "So."}}
		})}
		p.Protocol = protocol
		_, m := p.step(t, &Prompt{}, user("hi"))
		var parts []string
		for _, part := range m.Parts {
			parts = append(parts, fmt.Sprintf("%v %s", part.Kind, part.Text))
		}
		if got := strings.Join(parts, ", "); got != "reasoning own, reasoning hm, text So." {
			t.Errorf("got %s", got)
		}
		for id, want := range map[string]string{"m": "<think>hm</think>\n\nSo.", "other": "So."} {
			m.Model.ID = id
			req, _ := p.step(t, &Prompt{}, user("hi"), m, user("more"))
			if got := req.Messages[1]; got.Text != want || strings.Contains(got.Reasoning, "hm") {
				t.Errorf("a step of %s was sent as %+v", id, got)
			}
		}
	})
}

func TestABlockThatIsNeverClosedHoldsTheAnswer(t *testing.T) {
	const call = `{"tool_calls":[{"id":"a","function":{"name":"f","arguments":"{}"}}]}`
	for reply, want := range map[string]string{
		say("<think> It is ") + say("4 <") + finish("stop"):       "It is 4 <",
		say("<think>hm</think><think>It is 4.") + finish("stop"):  "It is 4.",
		say("<think>It is 4.</think>") + finish("stop"):           "",
		say("<think>It is") + finish("length"):                    "",
		say("<think>It is 4.") + chatDelta(call) + finish("stop"): "",
	} {
		_, m := record(t, "p/m", reply).step(t, &Prompt{}, user("hi"))
		if got := textOf(m.Parts, session.TextPart); got != want {
			t.Errorf("the answer is %q in %s", got, reply)
		}
	}
}
