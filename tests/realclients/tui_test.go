//go:build realclients

package realclients

import (
	"net/http"
	"strings"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

// home is on the screen once the UI can take a first prompt.
var home = []string{"Ask anything", "Build · Small"}

// newDesk returns a fixture with two models and a command, where shell asks.
func newDesk(t *testing.T) *fixture {
	s := newFixture(t)
	s.AskFor("shell")
	s.Config["compaction"] = rig.Object{"keep": rig.Object{"tokens": 1}}
	s.Config["model"] = "test/small"
	s.Config["providers"] = rig.Object{"test": rig.Object{
		"settings": rig.Object{"baseURL": s.Model.URL},
		"models":   rig.Object{"small": rig.Object{"name": "Small"}, "large": rig.Object{"name": "Large"}},
	}}
	s.Write(".opencode/commands/greet.md", "Say hello to $ARGUMENTS.")
	return s
}

// asked returns the model's latest request.
func (ui terminal) asked() *scripted.Request {
	requests := ui.Model.Requests()
	return requests[len(requests)-1]
}

func TestADayInTheTerminalUI(t *testing.T) {
	s := newDesk(t)
	s.Serve()
	ui := s.terminal()
	ui.shows(home...)

	ui.approveACommand()
	ui.answerAQuestion()
	ui.interruptATurn()
	ui.switchModelAndAgent()
	ui.mentionAFile()
	ui.runASlashCommand()
	ui.delegate()
	ui.runAShellCommand()
	ui.undoAndRedo()
	ui.compact()
	ui.undoOverAForeignChange()
}

func (ui terminal) approveACommand() {
	ui.Model.Expect(rig.Shell("sh test.sh | tee result"), scripted.Say("The test fails."))
	ui.submit("Run the test.")
	ui.shows("Permission required", "sh test.sh | tee result", "Allow once")
	rig.Equal(ui.t, "the result before the approval", ui.Read("result"), "")
	ui.press("Enter")
	ui.settles("FAIL", "The test fails.", "A title")
}

func colours() scripted.Reply {
	return scripted.Run(scripted.Use("question", rig.Object{"questions": []rig.Object{{
		"header":   "Colour",
		"question": "Which colour?",
		"options":  []rig.Object{{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cold"}},
	}}}))
}

func (ui terminal) answerAQuestion() {
	ui.Model.Expect(colours(), scripted.Say("A good choice."))
	ui.submit("Ask me.")
	ui.shows("Which colour?", "2. Blue", "enter submit")
	ui.press("2")
	ui.settles("# Questions", "Blue", "A good choice.")
	rig.Contains(ui.t, ui.asked().Results()[0], "Blue")
}

func (ui terminal) interruptATurn() {
	ui.Model.Expect(rig.Stall("Half a thought"))
	ui.submit("Think.")
	ui.shows("Half a thought")
	ui.interrupt()
	ui.shows("Half a thought")
}

func (ui terminal) switchModelAndAgent() {
	ui.press("BTab")
	ui.shows("Plan · Small")
	ui.Model.Expect(scripted.Say("Here is the plan."))
	ui.submit("Plan it.")
	ui.settles("Switched agent from Build to Plan", "Here is the plan.")
	rig.Equal(ui.t, "the agent", ui.OnlySession().Call(http.StatusOK, "GET", "", nil).Get("data.agent").Str, "plan")
	ui.press("BTab")
	ui.hides("┃  Plan · Small")

	ui.slash("models")
	ui.shows("Select model", "Large", "● Small")
	ui.write("Large")
	ui.hides("● Small")
	ui.press("Enter")
	ui.shows("Select variant", "● Default")
	ui.press("Enter")
	ui.hides("Select variant")
	ui.Model.Expect(scripted.Say("I am the large one."))
	ui.submit("Who are you?")
	ui.settles("Switched model to Large", "I am the large one.")
	rig.Equal(ui.t, "the model", ui.asked().Model, "large")
}

func (ui terminal) mentionAFile() {
	ui.Model.Expect(scripted.Say("It subtracts."))
	ui.write("Explain @add")
	ui.shows("Explain @add", "┃ add.sh")
	ui.press("Enter")
	ui.shows("Explain @add.sh")
	ui.press("Enter")
	ui.settles("file  add.sh", "It subtracts.")
	rig.Contains(ui.t, ui.asked().Prompt(), "$1 - $2")
}

func (ui terminal) runASlashCommand() {
	ui.Model.Expect(scripted.Say("Hello there."))
	ui.submit("/greet the team")
	ui.settles("Say hello to the team.", "Hello there.")
}

func (ui terminal) delegate() {
	task := rig.Object{"agent": "general", "description": "Count files", "prompt": "Count the files."}
	ui.Model.Expect(
		scripted.Run(scripted.Use("subagent", task)),
		rig.Shell("ls | wc -l >&1"), scripted.Say("There are three."),
		scripted.Say("The subagent is done."),
	)
	ui.submit("Delegate.")
	ui.shows("General Subagent — Count files", "Permission required", "ls | wc -l >&1")
	ui.press("Enter")
	ui.settles("✓ General Subagent — Count files", "The subagent is done.")
	rig.Contains(ui.t, ui.asked().Results()[0], "There are three.")
}

func (ui terminal) runAShellCommand() {
	ui.write("!")
	ui.shows("exit shell mode")
	ui.submit("echo sum-$((40 + 2))")
	ui.settles("sum-42")
}

func (ui terminal) undoAndRedo() {
	broken := ui.Read("add.sh")
	edit := rig.Object{"path": "add.sh", "oldString": "$1 - $2", "newString": "$1 + $2"}
	ui.Model.Expect(scripted.Run(scripted.Use("edit", edit)), scripted.Say("Now it adds."))
	ui.submit("Fix it.")
	ui.settles("$1 + $2", "Now it adds.")
	rig.Contains(ui.t, string(ui.asked().Body), "sum-42")
	fixed := ui.Read("add.sh")
	rig.Contains(ui.t, fixed, "$1 + $2")

	ui.slash("undo")
	ui.shows("1 message reverted", "add.sh +1 -1", "Fix it.")
	ui.hides("Now it adds.")
	rig.Equal(ui.t, "the file after an undo", ui.Read("add.sh"), broken)

	ui.press("C-c") // The undone prompt is back in the editor.
	ui.hides("Fix it.")
	ui.slash("redo")
	ui.settles("Now it adds.")
	rig.Equal(ui.t, "the file after a redo", ui.Read("add.sh"), fixed)
}

func (ui terminal) compact() {
	ui.slash("compact")
	ui.settles("─ Compaction · ", " out ─")
	ui.Model.Expect(scripted.Say("I have the summary."))
	ui.submit("What is left?")
	ui.settles("I have the summary.")
	if body := string(ui.asked().Body); strings.Contains(body, "Who are you?") {
		ui.t.Errorf("an early prompt outlived the compaction:\n%s", body)
	}
}

// This also proves that the other steps would notice a toast.
func (ui terminal) undoOverAForeignChange() {
	note := rig.Object{"path": "notes.txt", "content": "The model's.\n"}
	ui.Model.Expect(scripted.Run(scripted.Use("write", note)), scripted.Say("Noted."))
	ui.submit("Take a note.")
	ui.settles("Noted.")
	ui.Write("notes.txt", "Mine.\n")
	ui.slash("undo")
	rig.Contains(ui.t, toast.FindString(ui.watch("a toast", toast.MatchString)), "notes.txt")
	ui.excuse(http.StatusConflict, "/revert/stage")
	rig.Equal(ui.t, "the file after a refused undo", ui.Read("notes.txt"), "Mine.\n")
}

func TestTheTerminalUIGoesOnAfterKills(t *testing.T) {
	s := newDesk(t)
	host := s.Serve()
	old := s.NewSession()
	old.Call(http.StatusNoContent, "PATCH", "", rig.Object{"title": "Old work"})
	s.Model.Expect(scripted.Say("An old answer."))
	old.Prompt("An old prompt.")
	old.Await("idle")

	ui := s.terminal()
	restart := func() {
		s.outage(func() {
			host.Kill()
			ui.shows("Connection lost")
			host = s.Serve()
		})
		ui.hides("Connection lost")
	}
	ui.shows(home...)

	s.Model.Expect(rig.Stall("Half a thought"), rig.Shell("echo ran >> effects"), colours(), scripted.Say("All done."))
	ui.submit("Work.")
	ui.shows("Half a thought")
	restart()
	ui.shows("Permission required", "echo ran >> effects")
	restart()
	ui.shows("Permission required", "echo ran >> effects")
	ui.press("Enter")
	ui.shows("Which colour?", "enter submit")
	restart()
	ui.shows("Which colour?", "enter submit")
	ui.press("2")
	ui.settles("All done.")
	rig.Equal(t, "the effects", s.Read("effects"), "ran\n")

	ui.slash("sessions")
	ui.shows("Sessions for", "● A title", "Old work")
	ui.write("Old")
	ui.until("only the old session", func(screen string) bool {
		return strings.Contains(screen, "Old work") && !strings.Contains(screen, "● A title")
	})
	ui.press("Enter")
	ui.shows("An old prompt.", "An old answer.")
	s.Model.Expect(scripted.Say("A new answer."))
	ui.submit("Go on.")
	ui.settles("A new answer.")
	old.AwaitHistory("user: An old prompt. | An old answer. | succeeded | user: Go on. | A new answer. | succeeded")
}

func TestTheTerminalUIGoesOnThroughAnUpgrade(t *testing.T) {
	s := newDesk(t)
	host := s.Serve()
	ui := s.terminal()
	ui.shows(home...)

	s.Model.Expect(rig.Shell("echo ran >> effects; until [ -e gate ]; do sleep 0.05; done; echo sum-$((40 + 2))"), scripted.Say("All done."))
	ui.submit("Work.")
	ui.shows("Permission required")
	ui.press("Enter")
	s.AwaitFile("effects")
	host.Upgrade()
	s.Write("gate", "") // The turn may end before the UI has connected again.
	ui.settles("sum-42", "All done.")
	rig.Equal(t, "the effects", s.Read("effects"), "ran\n")
}
