package task

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace/managed"
)

// spec is what a task was asked to do, once that has been checked.
type spec struct {
	Input   input            `json:"input"`
	Command string           `json:"command,omitempty"`
	Agent   string           `json:"agent,omitempty"`
	Model   session.ModelRef `json:"model,omitzero"`
	// Source is nil for a task in a plain directory. It holds credentials only in sealed form.
	Source    *managed.Order `json:"source,omitempty"`
	Push      string         `json:"push,omitempty"`
	Budget    session.Budget `json:"budget,omitzero"`
	TimeoutMs int64          `json:"timeoutMs,omitempty"`
	// Given has each field as it was sent, or the digest of a large one, to compare a retry with.
	Given map[string]string `json:"given"`
}

// The fields that are compared, by what a change to them means.
var (
	// workFields say what the task is. With others, it is another task.
	workFields = []string{"prompt", "command", "attachments", "repository", "ref", "directory", "branch to push"}
	// settingFields say how it is done.
	settingFields = []string{"title", "agent", "model", "setup command", "schema", "approvals"}
	// limitFields may change when a task goes on.
	limitFields = []string{"budget", "timeout"}
)

// differences describes each of the fields in which other is not s.
func (s spec) differences(other spec, fields []string) (found []string) {
	for _, name := range fields {
		was := s.Given[name]
		now := other.Given[name]
		switch {
		case was == now:
		case strings.HasPrefix(was, digestMark) || strings.HasPrefix(now, digestMark):
			found = append(found, "its "+name+" differs")
		default:
			found = append(found, fmt.Sprintf("its %s is %s and not %s", name, quoted(was), quoted(now)))
		}
	}
	return found
}

func quoted(value string) string {
	if value == "" {
		return "unset"
	}
	return fmt.Sprintf("%q", value)
}

// digestMark begins a value of [spec.Given] that is only a digest.
const digestMark = "\x00"

// given returns the form of a field that is kept for comparison.
func given(value string) string {
	const maxShown = 200
	if len(value) > maxShown {
		return hidden([]byte(value))
	}
	return strings.ToValidUTF8(value, "\uFFFD")
}

func hidden(value []byte) string {
	if len(value) == 0 {
		return ""
	}
	return digestMark + digest(value)
}

func givenFields(n session.NewTask) map[string]string {
	fields := map[string]string{
		"prompt":         hidden([]byte(n.Prompt)),
		"command":        given(n.Command),
		"ref":            given(n.Ref),
		"branch to push": given(n.Push),
		"title":          given(n.Title),
		"agent":          given(n.Agent),
		"model":          given(n.Model),
		"setup command":  hidden([]byte(n.Setup)),
	}
	// Whether someone is at a terminal is no part of a task, so rejecting and waiting are alike.
	if n.Approvals == session.ApproveRequests {
		fields["approvals"] = string(n.Approvals)
	}
	if len(n.Files) > 0 {
		files, _ := json.Marshal(n.Files) // Strings always encode.
		fields["attachments"] = hidden(files)
	}
	if n.Budget != (session.Budget{}) {
		budget, _ := json.Marshal(n.Budget) // Its numbers were checked.
		fields["budget"] = strings.NewReplacer(`"`, "", ":", " ", ",", ", ", "{", "", "}", "").Replace(string(budget))
	}
	if n.TimeoutMs > 0 {
		fields["timeout"] = (time.Duration(n.TimeoutMs) * time.Millisecond).String()
	}
	for name, value := range fields {
		if value == "" {
			delete(fields, name)
		}
	}
	return fields
}
