package lifecycle_test

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/lifecycle/lifecycletest"
	"github.com/troupe/troupe/actors/session"
)

// The verbs and arguments for subagents, the context, reverts and settings.

// delegate CALL [background] [child=CHILD]
func (s *scenario) delegate(a args) lifecycle.Command {
	work := session.Delegated{Child: s.print.ID(a.text("child")), Background: a.has("background")}
	return lifecycle.CallDelegates{Ticket: s.ticket(a.word(0), a), Work: work}
}

// result TASK [outcome=OUTCOME] [text=TEXT]
func (s *scenario) result(a args) lifecycle.Command {
	return lifecycle.ChildEnded{
		Prompt: s.print.ID(a.word(0)), Text: cmp.Or(a.text("text"), "Done."),
		Outcome: cmp.Or(session.Outcome(a.text("outcome")), session.Succeeded),
	}
}

// revert PROMPT [files] [planned], or revert clear. A planned one was worked out
// from the state at the last "plan".
func (s *scenario) revert(a args) lifecycle.Command {
	cmd := lifecycle.BeginRevert{Basis: s.state}
	if a.has("planned") {
		cmd.Basis = s.basis
	}
	message := a.word(0)
	for _, e := range s.journal {
		if d, ok := e.Data.(session.Delivered); ok && d.Item == message {
			cmd.Revert, cmd.Seq = &session.Revert{Message: message}, e.Seq
		}
	}
	if a.has("files") {
		cmd.Undone = []session.FileChange{{File: "main.go", From: "after", To: "before"}}
		cmd.Changes = cmd.Undone
	}
	return cmd
}

// seed [messages=(KIND,KIND)] [tokens=N] [instruction=KEY] [done]
func (s *scenario) seed(a args) lifecycle.Command {
	var cmd lifecycle.Seed
	for _, kind := range a.values("messages") {
		cmd.Messages = append(cmd.Messages, session.Message{Kind: session.MessageKind(kind), Usage: usage(a)})
	}
	for _, key := range a.values("instruction") {
		cmd.Instructions = append(cmd.Instructions, session.Instruction{Key: key, Value: []byte("1")})
	}
	if a.has("done") {
		cmd.Done = &session.Seeded{}
	}
	return cmd
}

// context shows the delivered prompts that no revert hides, and the context's figures.
func (s *scenario) context(args) lifecycle.Command {
	c := &s.state.Context
	var shown []string
	for _, e := range s.journal {
		if d, ok := e.Data.(session.Delivered); ok && d.Kind == session.PromptItem && !c.Hides(e.Seq) {
			shown = append(shown, d.Item)
		}
	}
	figures := []string{fmt.Sprint("compactions=", len(c.Compactions)), fmt.Sprint("tokens=", c.Tokens)}
	s.say("context: %s", lifecycletest.Words(slices.Concat(shown, figures)...))
	return nil
}

// attachments returns those with these names. "A2" is the second file of the prompt A.
func (s *scenario) attachments(names []string) (list []lifecycle.Attachment) {
	for _, name := range names {
		for _, e := range s.journal {
			if d, ok := e.Data.(session.Delivered); ok && d.Item == name[:1] {
				list = append(list, lifecycle.Attachment{FilePosition: session.FilePosition{Seq: e.Seq, Index: int(name[1] - '1')}, Name: name})
			}
		}
	}
	return list
}

// refusal reads [files=(FILE,FILE)] [blamed].
func (s *scenario) refusal(a args) lifecycle.Refusal {
	return lifecycle.Refusal{Attachments: s.attachments(a.values("files")), Blamed: a.has("blamed")}
}

// withheld files=(FILE,FILE) shows which of them the open step does not send.
func (s *scenario) withheld(a args) lifecycle.Command {
	var names []string
	for _, file := range s.attachments(a.values("files")) {
		names = append(names, lifecycletest.When(file.In(s.state.LeftOut()), file.Name))
	}
	s.say("without: %s", cmp.Or(lifecycletest.Words(names...), "nothing"))
	return nil
}

func selection(a args) lifecycle.Switch {
	return lifecycle.Switch{Agent: a.text("agent"), Model: session.ModelRef{ID: a.text("model")}}
}

func usage(a args) session.Usage { return session.Usage{Output: int64(a.number("tokens", 0))} }

func snapshot(a args) *session.Snapshot {
	states := a.values("snapshot")
	switch len(states) {
	case 0:
		return nil
	case 1:
		return &session.Snapshot{Start: states[0]}
	}
	return &session.Snapshot{Start: states[0], End: states[1]}
}
