package lifecycle

import (
	"encoding/json"

	"github.com/troupe/troupe/actors/session"
)

// startCommand runs a user's own shell command.
func (d *decision) startCommand(message, command string) {
	d.startManual(message, "shell", false, map[string]string{"command": command})
}

// startDelegation gives a slash command's prompt to its subagent.
func (d *decision) startDelegation(in session.Input) {
	arguments := map[string]string{"agent": in.Delegate.Agent, "description": in.Description, "prompt": in.Text}
	if model := in.Delegate.Model; model.Variant != "" {
		arguments["model"] = model.String() + "#" + model.Variant
	} else if model.ID != "" {
		arguments["model"] = model.String()
	}
	d.startManual(d.newID("msg_"), "subagent", true, arguments)
}

// startManual opens a step whose one call is the user's and not a model's, so
// that it is started, cancelled and recovered like any other.
func (d *decision) startManual(message, tool string, repeatable bool, arguments map[string]string) {
	text, _ := json.Marshal(arguments) // strings always encode
	d.emit(session.StepStarted{
		Message: message,
		Attempt: 1,
		Agent:   d.env.Route.Agent,
		Model:   d.env.Route.Model,
		Manual:  true,
	})
	d.emit(session.ToolCalled{
		Message:    message,
		Call:       session.Call{ID: d.newID("call_"), Tool: tool, Arguments: string(text)},
		Repeatable: repeatable,
	})
	d.emit(session.StepStreamed{Message: message, Finish: session.FinishStop})
}
