package actors

import (
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

func cutOff(text string, calls ...scripted.Call) scripted.Reply {
	return scripted.Reply{Text: []string{text}, Calls: calls, OutputLimit: true}
}

func (c chat) wantEnd(want string) {
	c.w.t.Helper()
	lines := c.transcript()
	equal(c.w.t, lines[len(lines)-1], want)
}

func TestACutAnswerGoesOn(t *testing.T) {
	thinking := scripted.Reply{Reasoning: []string{"hm"}, OutputLimit: true}
	w := startWith(t, scripted.InOrder(thinking, cutOff("One, t"), cutOff("wo, "), scripted.Say("three.")))
	c := w.chat()
	turn, err := w.StartTurn(w.ctx, c.id, Prompt{Text: "count"}, TurnOptions{})
	must(t, err)
	var answer strings.Builder
	for e, err := range turn.Events(w.ctx) {
		must(t, err)
		if e.Kind == EventText {
			answer.WriteString(e.Text)
		}
		if e.Kind == EventStreamed && !e.Cut {
			answer.WriteString("\n")
		}
	}
	equal(t, answer.String(), "One, two, three.\n")
	contains(t, w.requests.all()[1].Prompt(), "Think less")
	contains(t, w.lastRequest().Prompt(), "Continue exactly where it stopped")
	c.wantPagesToAddUp()
}

func TestATurnDoesNotEndWithAnEmptyReplyBeforeSteering(t *testing.T) {
	hold := make(chan struct{})
	w := startWith(t, scripted.InOrder(scripted.Reply{Hold: hold}, scripted.Say("both")))
	c := w.chat()
	turn, err := w.StartTurn(w.ctx, c.id, Prompt{Text: "first"}, TurnOptions{})
	must(t, err)
	w.eventually("a request", func() bool { return len(w.requests.all()) == 1 })
	c.prompt("second")
	close(hold)
	answer := ""
	for e, err := range turn.Events(w.ctx) {
		must(t, err)
		answer += e.Text
	}
	equal(t, answer, "both")
}

func TestACutCallNeverRuns(t *testing.T) {
	unclosed := scripted.Call{Tool: "effect", Arguments: `{"name":"cu`}
	atLimit := scripted.Run(effect("whole"), effect("closed by the server"))
	atLimit.Text = strings.Split("12345678", "") // With the calls, that is the model's ten tokens.
	for name, reply := range map[string]scripted.Reply{
		"open":           cutOff("", effect("whole"), unclosed),
		"closed":         cutOff("", effect("whole"), effect("closed by the server")),
		"hidden, open":   scripted.Run(effect("whole"), unclosed),
		"hidden, closed": atLimit,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, script{"go": {reply}}.reply)
			w.options.Config = `{"model":"mock/m","agents":{"title":{"disabled":true}},"providers":{"mock":{` +
				`"settings":{"baseURL":"` + w.modelURL + `"},"models":{"m":{"limit":{"output":10}}}}}}`
			w.open()
			w.chat().turn("go").wantEnd("idle: succeeded")
			equal(t, w.effects.all(), []string{"whole"})
			contains(t, w.lastRequest().Results()[1], "in smaller parts")
		})
	}
}

func TestOtherCallsDoNotExcuseCutOnes(t *testing.T) {
	const maxCutCalls = 8
	for tool, want := range map[string]string{
		"glob":   "idle: failed !" + session.FailureOutputLimit,
		"effect": "idle: succeeded", // The model works in parts, as it was told to.
	} {
		var replies []scripted.Reply
		for i := range maxCutCalls {
			whole := scripted.Call{Tool: tool, Arguments: fmt.Sprintf(`{"name":"%d","pattern":"%d"}`, i, i)}
			replies = append(replies, cutOff("", effect("long")), scripted.Run(whole))
		}
		w := startWith(t, scripted.InOrder(append(replies, scripted.Say("done"))...))
		c := w.chat().turn("go")
		c.wantEnd(want)
	}
}

func TestAnEmptyReplyIsNoAnswer(t *testing.T) {
	blank := scripted.Reply{Reasoning: []string{"hm"}, Text: []string{"\n "}}
	w := startWith(t, scripted.InOrder(cutOff("I will.", effect("cut")), blank, scripted.Reply{}, blank, scripted.Say("done")))
	c := w.chat().turn("go")
	c.wantEnd("idle: failed !" + session.FailureEmptyReply)
	c.turn("again").wantEnd("idle: succeeded")
}

func TestASubagentGivesItsWholeAnswer(t *testing.T) {
	spoke := scripted.Run(effect("x"))
	spoke.Text = []string{"Let me look."}
	for want, replies := range map[string][]scripted.Reply{
		">\nOne, two.\n<":         {spoke, cutOff("One, t"), {}, scripted.Say("wo.")},
		">\nDone.\n<":             {cutOff("Hm"), scripted.Run(effect("x")), {}, scripted.Say("Done.")},
		"reply was empty":         {spoke, {}, {}, {}, {}},
		"limit.output.\n\nabcd\n": {cutOff("a"), cutOff("b"), cutOff("c"), cutOff("d")},
	} {
		child := scripted.InOrder(replies...)
		w := startWith(t, func(r *scripted.Request) scripted.Reply {
			if r.Messages[1].Text == "task" {
				return child(r)
			}
			return script{"go": calls(delegate("task"))}.reply(r)
		})
		contains(t, w.chat().turn("go").results()[0], want)
	}
}

func TestACutTitleNeedsAWholeLine(t *testing.T) {
	w, asked := titled(t, cutOff("Half a ti"), cutOff("Whole\nand then some mo"))
	c := w.chat().turn("hi")
	w.awaitCount(asked, 1)
	w.passivateAll()
	equal(t, c.title(), "")
	c.turn("more")
	w.eventually("a title", func() bool { return c.title() == "Whole" })
}
