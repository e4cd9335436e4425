package actors

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

func (c chat) fork(before string) chat {
	c.w.t.Helper()
	info, err := c.w.Fork(c.w.ctx, c.id, before)
	must(c.w.t, err)
	return chat{c.w, info.ID}
}

func TestAForkOutlivesItsOrigin(t *testing.T) {
	w, c := edited(t)
	must(t, w.Instruct(w.ctx, c.id, session.Instruction{Key: "tone", Value: json.RawMessage(`"Be brief."`)}))
	c.turn("three").order(compact)
	transcript := c.transcript()
	whole, part := c.fork(""), c.fork(c.idOf("two"))
	wantErr(t, errOf(w.Fork(w.ctx, c.id, "msg_none")), session.ErrNoEntry)
	must(t, w.Delete(w.ctx, c.id))
	w.crash()
	part.wantTranscript(transcript[:4]...)
	whole.wantTranscript(transcript...)
	whole.turn("four")
	w.wantContext("the gist", "three", "done", "four")
	contains(t, w.lastRequest().Messages[0].Text, "Be brief.")

	whole.stage("one")
	w.wantFiles(map[string]string{"old": "0"})
	whole.turn("anew")
	w.wantContext("anew")
}

func TestAForkOfABusySessionLeavesTheOpenStepOut(t *testing.T) {
	w := start(t, script{"go": stalls("hm")})
	c := w.chat().prompt("go")
	c.untilSaid("assistant: hm")
	fork := c.fork("")
	c.interrupt(Interrupt{})
	fork.turn("on").wantTranscript("user: go", "user: on", "assistant: done", "idle: succeeded")
}

// exported is a transcript of n prompts.
func exported(n int) []session.Message {
	messages := make([]session.Message, n)
	for i := range messages {
		messages[i] = session.Message{ID: fmt.Sprint("msg_", i), Kind: session.UserMessage, Created: 1, Input: session.Input{Text: "hi"}}
	}
	return messages
}

func (c chat) importing(messages []session.Message) error {
	return errOf(c.w.Import(c.w.ctx, session.Info{ID: c.id, Setup: session.Setup{Directory: c.w.dir}}, messages))
}

func TestAnImportTakesADeletedID(t *testing.T) {
	w := start(t, script{"go": calls(effect("a"))})
	c := w.chat().turn("go")
	info, messages := c.status().Info, c.messages()
	wantErr(t, c.importing(messages), session.ErrConflict)
	for _, between := range []func(){func() {}, w.passivateAll, func() { w.crash() }} {
		must(t, w.Delete(w.ctx, c.id))
		between()
		imported, err := w.Import(w.ctx, info, messages)
		must(t, err)
		equal(t, imported.Usage, info.Usage)
		c.turn("more")
		w.wantContext("go", "", "did a", "done", "more")
		w.crash()
		equal(t, len(c.messages()), len(messages)+3)
	}
}

func TestAnImportClosesWhatWasOpenAndRefusesWhatIsDamaged(t *testing.T) {
	w := start(t, nil)
	c := chat{w, "ses_imported"}
	for _, bad := range []session.Message{{ID: "msg_0", Kind: session.UserMessage}, {ID: "msg_1", Kind: "odd"}, {Kind: session.UserMessage}} {
		err := c.importing(append(exported(1), bad))
		wantErr(t, err, session.ErrInvalid)
		contains(t, err.Error(), "message 2")
	}
	equal(t, c.gone(), true)
	open := session.Message{ID: "msg_1", Kind: session.AssistantMessage, Parts: []session.Part{
		{Kind: session.ToolPart, Call: session.Call{ID: "call_1", Tool: "effect", Arguments: "{}"}},
	}}
	must(t, c.importing(append(exported(1), open)))
	c.turn("on").wantTranscript("user: hi", "assistant: effect!aborted !aborted", "user: on", "assistant: done", "idle: succeeded")
}

func TestAnImportThatIsCutShortLeavesNothing(t *testing.T) {
	messages := exported(2 * seedBatch)
	for landed := range int32(4) {
		w := start(t, nil)
		c := chat{w, "ses_imported"}
		var appends atomic.Int32
		w.faults.onAppend(func(_ *persistence.Commit, write func() error) error {
			if appends.Add(1) > landed {
				return errInjected
			}
			return write()
		})
		wantErr(t, c.importing(messages), session.ErrUnavailable)
		equal(t, c.gone(), true)
		w.crash()
		equal(t, len(w.list(ListQuery{})), 0)
		w.eventually("the erasure", func() bool {
			head, err := w.parts.Store.Head(c.id)
			return err == nil && head.Next == 0
		})
		must(t, c.importing(messages))
		equal(t, len(c.messages()), len(messages))
	}
}

func TestALargeImport(t *testing.T) {
	w := start(t, nil)
	c := chat{w, "ses_imported"}
	messages := exported(5000)
	messages[10].Input.Text = strings.Repeat("x", 2*persistence.MaxCommitBytes)
	must(t, c.importing(messages))
	w.crash()
	equal(t, c.fork("").messages()[10].Input.Text == messages[10].Input.Text, true)
	must(t, errOf(w.Message(w.ctx, c.id, "msg_4999")))
}
