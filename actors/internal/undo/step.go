package undo

import (
	"encoding/json"
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// A Step is what an assistant message says about files. It has none of the message's
// text, so that all the steps of a long session fit in memory.
type Step struct {
	session, directory, message string
	streamed, completed         session.Millis
	snapshot                    *session.Snapshot

	// files are the paths of its writes and edits, as the model spelled them.
	files []string
	// ranCommand is set by a shell call, and unnamed by any that can change files
	// without naming them.
	ranCommand, unnamed bool
}

// NewStep returns the step of a message in a session.
func NewStep(in session.Info, m session.Message) Step {
	step := Step{
		session:   in.ID,
		directory: in.Directory,
		message:   m.ID,
		streamed:  m.Streamed,
		completed: m.Completed,
		snapshot:  m.Snapshot,
	}
	for _, p := range m.Parts {
		if p.Result != nil {
			step.add(p.Call, p.Result.Failure)
		}
	}
	return step
}

func (s *Step) add(call session.Call, failure *session.Failure) {
	refusals := []string{session.FailureRejected, session.FailureToolInput, session.FailureToolCut}
	if failure != nil && (slices.Contains(refusals, failure.Type) || lifecycle.WasSkipped(failure)) {
		return // It never ran.
	}
	switch call.Tool {
	case "read", "glob", "grep", "question", "skill", "subagent", "webfetch": // These change no file.
	case "write", "edit":
		var args struct{ Path string }
		err := json.Unmarshal([]byte(call.Arguments), &args)
		if failure == nil && err == nil && args.Path != "" {
			s.files = append(s.files, args.Path)
		}
	default:
		s.unnamed = true
		s.ranCommand = s.ranCommand || call.Tool == "shell"
	}
}
