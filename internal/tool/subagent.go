package tool

import (
	_ "embed"
	"strings"

	"github.com/troupe/troupe/internal/tool/permission"
)

const (
	// maxLabel bounds each argument but the prompt. A description is cut to it.
	maxLabel = 200
	// maxDelegatedPrompt bounds the task itself.
	maxDelegatedPrompt = 256 << 10
)

//go:embed subagent.md
var subagentDescription string

// Delegation is a task for a child session. The host checks that the agent,
// the model and the session exist.
type Delegation struct {
	Agent       string `json:"agent"`
	Description string `json:"description"`
	Prompt      string `json:"prompt"`
	// Model is "provider/name", "provider/name#variant", or "" for the agent's.
	Model string `json:"model"`
	// Session is an earlier child to go on with, or "" for a new one.
	Session    string `json:"sessionID"`
	Background bool   `json:"background"`
}

// Subagent returns the tool that hands a task to a child session. Its plan has
// a [Delegation] and no Run.
func Subagent() Tool {
	return define(Tool{
		Name:        "subagent",
		Description: describe(subagentDescription, nil),
		Action:      "subagent",
		Parameters: []byte(`{"type": "object", "properties": {
			"agent": {"type": "string", "minLength": 1, "description": "The agent's id, as listed in the system prompt"},
			"description": {"type": "string", "description": "A title for the task, in a few words"},
			"prompt": {"type": "string", "description": "The whole task"},
			"model": {"type": "string", "description": "A model as provider/name; only if the user asks for one"},
			"sessionID": {"type": "string", "description": "An earlier subagent's session to go on with; leave out for a new one"},
			"background": {"type": "boolean", "description": "Return at once, and get the result later"}
		}, "required": ["agent", "description", "prompt"], "additionalProperties": false}`),
	}, planSubagent)
}

func planSubagent(_ *Env, d Delegation) (*Plan, error) {
	switch {
	case strings.TrimSpace(d.Prompt) == "":
		return nil, failf("The prompt is empty. Say what the subagent should do.")
	case len(d.Prompt) > maxDelegatedPrompt:
		return nil, failf("The prompt has %d bytes, and the limit is %d. Name files instead of quoting them.",
			len(d.Prompt), maxDelegatedPrompt)
	case max(len(d.Agent), len(d.Model), len(d.Session)) > maxLabel:
		return nil, failf("The agent, the model and the sessionID may each have at most %d bytes.", maxLabel)
	case d.Session != "" && !strings.HasPrefix(d.Session, "ses"):
		return nil, failf("%q is not a sessionID. Leave it out to start a new subagent.", d.Session)
	}
	d.Description = prefixOf(strings.Join(strings.Fields(cleanText(d.Description)), " "), maxLabel)
	return &Plan{
		Access:   []permission.Access{{Action: "subagent", Resources: []string{d.Agent}, Save: []string{d.Agent}}},
		Delegate: &d,
	}, nil
}
