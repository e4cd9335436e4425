package lifecycle

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
)

// CallDelegates reports that a call may give its work to a child. The decision fills in
// Work's ids. Work.Child is set beforehand only to continue an earlier child.
type CallDelegates struct {
	Ticket
	Work session.Delegated
}

func (c CallDelegates) decide(d *decision) error {
	if err := d.expect(c.Ticket); err != nil {
		return err
	}
	work := c.Work
	switch {
	case len(d.Children) >= d.env.MaxChildren:
		d.settle(c.Call, failed(session.FailureTool,
			"This session already has %d subagents at work, which is the limit (limits.subagents).", len(d.Children)))
		return nil
	case slices.Contains(d.Dependents(true), work.Child):
		d.settle(c.Call, failed(session.FailureTool, "The subagent %s is still at work. Wait for its result.", work.Child))
		return nil
	}
	work.Message = c.Message
	work.Call = c.Call
	work.Prompt = d.newID("msg_")
	if work.Child == "" {
		work.Child = d.newID("ses_")
	}
	d.emit(work)
	if work.Background {
		const note = "It works in the background. You will be told its result; do not poll for it."
		d.settle(c.Call, childResult(work.Child, "running", note))
	}
	return nil
}

// ChildEnded reports how a child's turn has ended. Only the first report counts.
type ChildEnded struct {
	Prompt string
	// Text is the child's final answer, or why it failed.
	Text    string
	Outcome session.Outcome
}

func (c ChildEnded) decide(d *decision) error {
	found := d.child(c.Prompt)
	if found == nil || d.Cancel != nil {
		return ErrStale
	}
	work := *found
	if work.Background && len(d.Inbox) >= LargestInbox {
		return fmt.Errorf("%w: the result of %s waits for room in the inbox", session.ErrLimit, work.Child)
	}
	d.emit(session.DelegationEnded{Prompt: c.Prompt})
	status := string(c.Outcome)
	if c.Outcome == session.Succeeded {
		status = "completed"
	}
	result := childResult(work.Child, status, c.Text)
	if work.Background {
		d.notify(session.Input{Text: result.Output[0], Description: work.Title, Metadata: result.Metadata}, true)
		return nil
	}
	if c.Outcome != session.Succeeded {
		result.Failure = failure(session.FailureTool, "%s", result.Output[0])
		result.Output = nil
	}
	d.settle(work.Call, result)
	return nil
}

func childResult(child, status, text string) session.Result {
	// Plain values always encode.
	metadata, _ := json.Marshal(map[string]any{"sessionID": child, "status": status, "truncated": false})
	// The child's text must not be able to close the tag around it.
	text = strings.ReplaceAll(text, "</subagent>", "&lt;/subagent>")
	return session.Result{
		Output:   []string{fmt.Sprintf("<subagent sessionID=%q state=%q>\n%s\n</subagent>", child, status, text)},
		Metadata: metadata,
	}
}

func (s *State) child(prompt string) *session.Delegated {
	return find(s.Children, func(c *session.Delegated) bool { return c.Prompt == prompt })
}

// Awaits reports whether a call of the open step waits for this delegation.
func (s *State) Awaits(prompt string) bool {
	c := s.child(prompt)
	return c != nil && !c.Background
}

// Dependents returns the children that work in the foreground, or all of them.
func (s *State) Dependents(all bool) []string {
	var children []string
	for _, c := range s.Children {
		if all || !c.Background {
			children = append(children, c.Child)
		}
	}
	return children
}

// releaseChildren gives up on the results of children that have been stopped.
func (d *decision) releaseChildren(all bool) {
	for _, c := range d.Children {
		if all || !c.Background {
			d.emit(session.DelegationEnded{Prompt: c.Prompt})
		}
	}
}
