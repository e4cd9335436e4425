package actors

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

// bulkyCall is a call of the tool of [withBulk]. No two are the same, so they make no loop.
func bulkyCall(n int32) scripted.Reply {
	return scripted.Run(scripted.Use("bulk", map[string]int32{"N": n}))
}

// withBulk adds a tool whose result has 45 kB.
var withBulk = withTools(NewTool("bulk", "Says a lot.", func(context.Context, ToolCall, struct{ N int }) (string, error) {
	return strings.Repeat("many words here\n", 45_000/16), nil
}))

// bounded refuses every request of more than limit bytes, as a provider with an unknown limit does.
func bounded(limit int, model scripted.Script) scripted.Script {
	return func(r *scripted.Request) scripted.Reply {
		if len(r.Body) > limit {
			return overflow
		}
		return model(r)
	}
}

// works returns a model that makes a number of bulky calls before it is done.
func works(steps int32, summary scripted.Reply) scripted.Script {
	var made atomic.Int32
	return func(r *scripted.Request) scripted.Reply {
		if summarising(r) {
			return summary
		}
		if n := made.Add(1); n <= steps {
			return bulkyCall(n)
		}
		return scripted.Say("done")
	}
}

var gist = scripted.Say("the gist")

func TestTheTurnsPromptsOutlastItsCompactions(t *testing.T) {
	hold := make(chan struct{})
	model := works(12, gist)
	w := startWith(t, func(r *scripted.Request) scripted.Reply {
		if r.Prompt() == "earlier" {
			return scripted.Say("done")
		}
		reply := model(r)
		reply.Hold = hold
		return reply
	}, withBulk, withAgents("", ""))
	c := w.create(NewSession{Model: mock("small")}).turn("earlier").attach("the task", "good.pdf")
	w.eventually("the task's first step", func() bool { return len(w.requests.all()) == 2 })
	c.prompt("the steering")
	close(hold)
	c.wait().wantEnd("idle: succeeded")
	if n := c.count(session.CompactionMessage); n < 4 {
		t.Fatalf("the turn had only %d compactions", n)
	}

	fork, err := w.Fork(w.ctx, c.id, "")
	must(t, err)
	w.crash()
	for _, id := range []string{c.id, fork.ID} {
		chat{w, id}.turn("next")
		w.wantContext("the gist", "the task", "the steering", "done", "next")
		w.wantPDFs(false)
	}
}

func TestAnOverflowIsCuredWhateverItsCause(t *testing.T) {
	long := func(bytes int) string { return "HEAD " + strings.Repeat("word ", bytes/5) + "TAIL" }
	for name, test := range map[string]struct {
		prompt    string
		steps     int32
		shortened bool
	}{
		"results":       {long(8_000), 3, false},
		"prompt":        {long(200_000), 0, true},
		"stored prompt": {long(2 << 20), 0, true},
		"both":          {long(40_000), 3, true},
	} {
		t.Run(name, func(t *testing.T) {
			w := startWith(t, bounded(40_000, works(test.steps, gist)), withBulk)
			c := w.chat().turn(test.prompt)
			c.wantEnd("idle: succeeded")
			seen := w.lastRequest().Prompt()
			contains(t, seen, "HEAD word")
			contains(t, seen, "word TAIL")
			equal(t, seen != test.prompt, test.shortened)
			equal(t, strings.Contains(c.text(), "gets only a part of them"), test.shortened)
			w.crash()
			c.turn("next").wantEnd("idle: succeeded")
		})
	}
}

func TestCompactionsThatMakeNoRoomStop(t *testing.T) {
	instructions := fmt.Sprintf(`"wordy":{"system":%q}`, strings.Repeat("word ", 20_000))
	w := startWith(t, works(4, gist), withBulk, withAgents(instructions, ""))
	c := w.create(NewSession{Model: mock("small"), Agent: "wordy"}).turn("go")
	c.wantEnd("idle: failed !compaction")
	equal(t, c.count(session.CompactionMessage), 3)
	c.turn("next").wantEnd("idle: succeeded")
}

func TestACutSummary(t *testing.T) {
	w := startWith(t, summaries(nil, cutOff("the g"), gist, cutOff("the g"), cutOff("the g")))
	c := w.chat().turn("one").order(compact)
	contains(t, w.lastRequest().Prompt(), "Keep it very short")
	contains(t, c.text(), "compaction: the gist")
	c.order(compact).wantEnd("idle: failed !provider.output-limit")

	// A session that cannot go on without a summary takes the cut one.
	w = startWith(t, bounded(40_000, works(1, cutOff("the g"))), withBulk)
	w.chat().turn("go").wantEnd("idle: succeeded")
	w.wantContext("the g\n\n[The summary was cut off here, at the output limit.]", "go")
}

func TestACutAnswerOutlastsACompaction(t *testing.T) {
	half := strings.Repeat("word ", 4_000)
	w := startWith(t, scripted.InOrder(bulkyCall(1), cutOff(half), gist, scripted.Say("end")), withBulk, withAgents("", ""))
	w.create(NewSession{Model: mock("small")}).turn(strings.Repeat("task ", 4_000)).wantEnd("idle: succeeded")
	equal(t, w.lastRequest().Messages[3].Text, half)
}

func TestAManualCompactionCuresAFailedPrompt(t *testing.T) {
	w := startWith(t, bounded(40_000, works(0, gist)), withAgents("", `"compaction":{"auto":false}`))
	c := w.chat().turn(strings.Repeat("word ", 20_000))
	c.wantEnd("idle: failed !provider.context-overflow")
	c.order(compact).turn("next")
	w.wantContext("the gist", "next")
}
