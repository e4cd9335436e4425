package session

import "strings"

// Rule gives the tool calls that match it an effect. In Action and Resource,
// "*" matches any text and "?" any one character. The last match wins.
type Rule struct {
	Action   string `json:"action"`
	Resource string `json:"resource"`
	Effect   Effect `json:"effect"`
}

// Effect is what a rule does to a call.
type Effect string

// The effects of a rule.
const (
	Allow Effect = "allow"
	Deny  Effect = "deny"
	Ask   Effect = "ask"
)

// Request is what a tool call needs from a person. It is a question if it has Questions,
// and otherwise an approval.
type Request struct {
	ID      string `json:"id"`
	Session string `json:"session"`
	Message string `json:"message"`
	Call    string `json:"call"`

	Action    string   `json:"action,omitempty"`
	Resources []string `json:"resources,omitempty"`
	// Save holds the patterns that the decision [Always] approves.
	Save []string `json:"save,omitempty"`
	// Preview is what a person must see to decide on a permission. Resources are
	// only what the rules match. It is nil in a request that format 1 stored.
	Preview *Preview `json:"preview,omitempty"`
	// Digest is a hash of the preview and the files that it was made from. If they
	// differ when the call is about to run, it fails instead.
	Digest string `json:"digest,omitempty"`

	Questions []Question `json:"questions,omitempty"`
}

// Subject names what a permission is asked for: the whole command, if there is one.
func (r Request) Subject() string {
	if r.Action == "shell" && r.Preview != nil && r.Preview.Command != "" {
		return r.Preview.Command
	}
	return strings.Join(r.Resources, ", ")
}

// Question is one question of the question tool. Free text is a valid answer.
type Question struct {
	Header   string   `json:"header"`
	Text     string   `json:"text"`
	Options  []Option `json:"options,omitempty"`
	Multiple bool     `json:"multiple,omitempty"`
}

// Option is a suggested answer.
type Option struct {
	Label       string `json:"label"`
	Description string `json:"description,omitempty"`
}

// Answer settles an approval or a question.
type Answer struct {
	Decision Decision `json:"decision"`
	// Feedback goes to the model with a rejection, and the turn goes on. A
	// rejection without it ends the turn.
	Feedback string `json:"feedback,omitempty"`
	// Choices holds the answers to each question, with the decision [Once].
	Choices [][]string `json:"choices,omitempty"`
}

// Decision is how an approval or a question is settled.
type Decision string

const (
	// Once approves this call, or answers its questions.
	Once Decision = "once"
	// Always also saves the request's patterns for the whole project.
	Always Decision = "always"
	// Reject refuses the call, or dismisses its questions.
	Reject Decision = "reject"
	// Withdrawn is set by the host, when the step ends before a person has answered.
	Withdrawn Decision = "withdrawn"
)

// Approval is a saved [Always]. It overrides an ask rule, never a deny rule.
type Approval struct {
	ID string `json:"id"`
	// User is the [Setup.User] of the sessions that it applies to.
	User     string `json:"user,omitempty"`
	Project  string `json:"project"`
	Action   string `json:"action"`
	Resource string `json:"resource"`
	Created  Millis `json:"created"`
}
