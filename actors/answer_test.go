package actors

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

var askForEffects = configured(`"permissions":[{"action":"effect","resource":"*","effect":"ask"}]`)

var question = scripted.Call{Tool: "question", Arguments: `{"questions":[{"header":"Colour","question":"Which?","options":[]}]}`}

func (w *world) savedApprovals() []session.Approval {
	w.t.Helper()
	saved, err := w.Approvals(w.ctx, "")
	must(w.t, err)
	return saved
}

func TestARequestKeepsItsIDAndIsAnsweredOnce(t *testing.T) {
	w := start(t, script{"go": calls(effect("a"), effect("b"))}, askForEffects)
	c := w.chat().prompt("go")
	request := c.asked()
	for _, forget := range []func(){w.passivateAll, func() { w.restart() }, func() { w.crash() }} {
		forget()
		open, err := w.Requests(w.ctx, w.dir)
		must(t, err)
		equal(t, open, []session.Request{request})
	}
	equal(t, w.effects.all(), nil)
	must(t, c.answer(request, session.Once))
	second := c.asked()
	equal(t, w.effects.all(), []string{"a"})
	wantErr(t, c.answer(request, session.Always), session.ErrSettled)
	wantErr(t, c.answer(session.Request{ID: "per_none"}, session.Once), session.ErrNoEntry)

	c.interrupt(Interrupt{})
	wantErr(t, c.answer(second, session.Once), session.ErrSettled)
	_, answer, err := w.Request(w.ctx, c.id, second.ID)
	must(t, err)
	equal(t, answer.Decision, session.Withdrawn)
	equal(t, w.savedApprovals(), nil)
}

func TestAlwaysCoversTheProjectUntilItIsRemoved(t *testing.T) {
	w := start(t, script{"go": calls(effect("a"), effect("b"))}, askForEffects)
	c := w.chat().prompt("go")
	must(t, c.answer(c.asked(), session.Always))
	c.wait()
	w.crash()
	w.chat().turn("go")
	equal(t, w.effects.all(), []string{"a", "b", "a", "b"})
	w.create(NewSession{Directory: t.TempDir()}).prompt("go").asked()

	denied := w.create(NewSession{Rules: []session.Rule{{Action: "effect", Resource: "*", Effect: session.Deny}}})
	equal(t, denied.turn("go").transcript()[1], "assistant: effect!permission.rejected effect!permission.rejected")
	must(t, w.RemoveApproval(w.ctx, w.savedApprovals()[0].ID))
	c.prompt("go").asked()
}

func TestARefusedAnswerSavesNoApproval(t *testing.T) {
	w := start(t, script{"go": calls(effect("a"))}, askForEffects)
	c := w.chat().prompt("go")
	malformed := session.Answer{Decision: session.Always, Choices: [][]string{{"yes"}}}
	wantErr(t, w.Answer(w.ctx, c.id, c.asked().ID, malformed), session.ErrInvalid)
	equal(t, len(w.savedApprovals()), 0)
}

func TestARejectionEndsTheTurnUnlessItHasFeedback(t *testing.T) {
	w := start(t, script{"go": calls(effect("a"))}, askForEffects)
	c := w.chat().prompt("go")
	must(t, c.answer(c.asked(), session.Reject))
	c.wait().wantTranscript("user: go", "assistant: effect!aborted !aborted", "idle: interrupted")
	must(t, w.Answer(w.ctx, c.id, c.prompt("go").asked().ID, session.Answer{Decision: session.Reject, Feedback: "not now"}))
	equal(t, c.wait().status().Info.Outcome, session.Succeeded)
	equal(t, w.lastRequest().Results(), []string{"not now"})
	equal(t, w.effects.all(), nil)
}

func TestAQuestionWaitsAcrossACrash(t *testing.T) {
	w := start(t, script{"go": calls(question)})
	c := w.chat().prompt("go")
	request := c.asked()
	equal(t, request.Questions[0].Text, "Which?")
	w.crash()
	wantErr(t, c.answer(request, session.Once), session.ErrInvalid)
	must(t, w.Answer(w.ctx, c.id, request.ID, session.Answer{Decision: session.Once, Choices: [][]string{{"teal"}}}))
	c.wait()
	contains(t, w.lastRequest().Results()[0], "teal")
}

func TestAWriteOutsideTheWorkspaceAsks(t *testing.T) {
	outside := filepath.Join(t.TempDir(), "file")
	write := func(path string) scripted.Call {
		return scripted.Use("write", map[string]string{"path": path, "content": "text"})
	}
	w := start(t, script{"go": calls(write("inside"), write(outside))})
	c := w.chat().prompt("go")
	request := c.asked()
	equal(t, request.Action, "external_directory")
	must(t, errOf(os.Stat(filepath.Join(w.dir, "inside"))))
	wantErr(t, errOf(os.Stat(outside)), os.ErrNotExist)
	must(t, c.answer(request, session.Once))
	c.wait()
	must(t, errOf(os.Stat(outside)))
}

func TestADenyRuleSeesEveryCommandOfALine(t *testing.T) {
	w := start(t, script{"go": calls(shell("echo a && touch m"), shell("X=1 touch m"), shell("echo $(touch m)"), shell("echo touch"))},
		configured(`"permissions":[{"action":"shell","resource":"touch *","effect":"deny"}]`))
	const denied = "shell!permission.rejected "
	equal(t, w.chat().turn("go").transcript()[1], "assistant: "+denied+denied+denied+"shell=touch")
	wantErr(t, errOf(os.Stat(filepath.Join(w.dir, "m"))), os.ErrNotExist)
}
