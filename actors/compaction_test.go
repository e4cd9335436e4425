package actors

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

var (
	compact  = Prompt{Kind: session.CompactionItem}
	overflow = scripted.Reply{Status: http.StatusBadRequest, Body: `{"error":{"code":"context_length_exceeded","message":"maximum context length exceeded"}}`}
)

func summarising(r *scripted.Request) bool { return strings.HasPrefix(r.Prompt(), "<transcript>") }

// summaries answers the requests for a summary with these replies and then with
// "the gist", and all others as s does.
func summaries(s script, replies ...scripted.Reply) scripted.Script {
	var asked atomic.Int32
	return func(r *scripted.Request) scripted.Reply {
		if !summarising(r) {
			return s.reply(r)
		}
		if n := int(asked.Add(1)); n <= len(replies) {
			return replies[n-1]
		}
		return scripted.Say("the gist")
	}
}

// wantContext checks what the model last saw, with a summary's frame left out.
func (w *world) wantContext(want ...string) {
	w.t.Helper()
	var got []string
	for _, m := range w.lastRequest().Messages[1:] {
		if _, summary, ok := strings.Cut(m.Text, "<summary>\n"); ok {
			m.Text = strings.TrimSuffix(summary, "\n</summary>")
		}
		got = append(got, m.Text)
	}
	equal(w.t, got, want)
}

func TestAManualCompactionKeepsTheLastTurn(t *testing.T) {
	w := startWith(t, summaries(nil, scripted.Say("the first gist")))
	c := w.chat().order(compact)
	c.wantTranscript("compaction: !compaction", "idle: failed !compaction")
	c.turn("one").turn("two").order(compact)
	contains(t, w.lastRequest().Prompt(), "[User]\none")
	c.turn("three")
	w.wantContext("the first gist", "two", "done", "three")
	c.order(compact)
	contains(t, w.lastRequest().Prompt(), "the first gist")
	w.crash()
	c.turn("four")
	w.wantContext("the gist", "three", "done", "four")
	c.wantPagesToAddUp()
}

func TestAFullContextIsCompactedBeforeTheNextStep(t *testing.T) {
	long := strings.Repeat("word ", 20_000)
	for auto, want := range map[string][]string{"true": {"the gist", "next"}, "false": {long, "done", "next"}} {
		w := startWith(t, summaries(nil), withAgents("", `"compaction":{"auto":`+auto+`}`))
		c := w.create(NewSession{Model: mock("small")}).turn(long)
		w.crash()
		c.turn("next")
		w.wantContext(want...)
	}
}

func TestAnOverflowIsCuredByACompaction(t *testing.T) {
	model := summaries(nil, overflow)
	w := startWith(t, func(r *scripted.Request) scripted.Reply {
		if !summarising(r) && r.Messages[1].Text == "old" && r.Prompt() == "new" {
			return overflow
		}
		return model(r)
	})
	c := w.chat().turn("old").turn("new")
	equal(t, c.transcript()[3:], []string{
		"user: new", "assistant: !provider.context-overflow (discarded)", "compaction: the gist", "assistant: done", "idle: succeeded",
	})
	w.wantContext("the gist", "new")
}

func TestAnIncurableOverflowEndsTheTurn(t *testing.T) {
	w := startWith(t, summaries(script{"huge": {overflow}}))
	c := w.chat().turn("huge")
	c.untilSaid("idle: failed !provider.context-overflow")
	equal(t, c.count(session.CompactionMessage), 2)

	w = startWith(t, func(*scripted.Request) scripted.Reply { return overflow })
	w.chat().turn("hi").untilSaid("idle: failed !provider.context-overflow")
	const halvings = 4
	equal(t, len(w.requests.all()), 2+halvings)
}

func TestACompactionThatIsCutShort(t *testing.T) {
	compacted, whole := []string{"the gist", "two", "done", "next"}, []string{"one", "done", "two", "done", "next"}
	for name, test := range map[string]struct {
		first scripted.Reply
		then  func(chat)
		want  []string
	}{
		"retry":     {overloaded[0], func(c chat) { c.until(session.Waiting); c.w.crash(); c.w.time.advance(time.Second) }, compacted},
		"crash":     {stalls("the g")[0], func(c chat) { c.w.crash() }, compacted},
		"drain":     {stalls("the g")[0], func(c chat) { c.w.restart() }, compacted},
		"interrupt": {stalls("the g")[0], func(c chat) { c.interrupt(Interrupt{}) }, whole},
		"empty":     {scripted.Say(" "), func(chat) {}, whole},
	} {
		t.Run(name, func(t *testing.T) {
			var asked atomic.Int32
			model := summaries(nil, test.first)
			w := startWith(t, func(r *scripted.Request) scripted.Reply { defer asked.Add(1); return model(r) })
			c := w.chat().turn("one").turn("two")
			must(t, errOf(c.send(compact)))
			w.awaitCount(&asked, 3)
			test.then(c)
			c.wait().turn("next")
			w.wantContext(test.want...)
		})
	}
}
