package lifecycle_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/troupe/troupe/actors/internal/explain"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/lifecycle/lifecycletest"
	"github.com/troupe/troupe/actors/session"
)

// verbs are the commands of a scenario. Each returns what to decide, if anything.
var verbs = map[string]func(*scenario, args) lifecycle.Command{
	// What clients send.
	"create": func(*scenario, args) lifecycle.Command { return create },
	"rename": func(_ *scenario, a args) lifecycle.Command { return lifecycle.Change{Title: new(a.word(0))} },
	"prompt": (*scenario).prompt,
	"drop":   func(_ *scenario, a args) lifecycle.Command { return lifecycle.DropItem{Item: a.word(0)} },
	"move": func(_ *scenario, a args) lifecycle.Command {
		return lifecycle.ChangeDelivery{Item: a.word(0), Delivery: session.Delivery(a.word(1))}
	},
	"answer": (*scenario).answer,
	"interrupt": func(s *scenario, a args) lifecycle.Command {
		cmd := lifecycle.Interrupt{Resume: a.has("resume"), Drop: a.has("drop"), All: a.has("all"), Unjournaled: a.has("preparing")}
		if !cmd.Interrupts(s.state) {
			s.say("answer:  nothing to interrupt")
		}
		return cmd
	},
	"resume": func(_ *scenario, a args) lifecycle.Command { return lifecycle.Resume{Release: a.has("release")} },
	"delete": func(*scenario, args) lifecycle.Command { return lifecycle.Delete{} },
	"status": (*scenario).status,
	"switch": func(_ *scenario, a args) lifecycle.Command { return selection(a) },
	"instruct": func(_ *scenario, a args) lifecycle.Command {
		return lifecycle.Instruct{Key: a.word(0), Value: json.RawMessage(a.text("value"))}
	},
	"view": func(s *scenario, _ args) lifecycle.Command { return lifecycle.View{Idle: s.env.Now} },
	"seed": (*scenario).seed,
	"plan": func(s *scenario, _ args) lifecycle.Command {
		s.basis = s.state
		return nil
	},
	"revert":   (*scenario).revert,
	"commit":   func(*scenario, args) lifecycle.Command { return lifecycle.CommitRevert{} },
	"context":  (*scenario).context,
	"withheld": (*scenario).withheld,
	"budget":   (*scenario).budget,
	"meter":    func(*scenario, args) lifecycle.Command { return lifecycle.StartMeter{} },
	"spent":    (*scenario).spent,

	// What runners report. With "late", it is the runner before the latest.
	"stream": func(s *scenario, a args) lifecycle.Command { return s.stream(a) },
	"reply":  (*scenario).reply,
	"fail": func(s *scenario, a args) lifecycle.Command {
		stream := s.stream(a)
		f := session.Failure{Type: "provider.error", Message: "Overloaded.", RetryAfterMs: int64(a.millis("retry-after"))}
		if a.has("overflow") {
			f = session.Failure{Type: session.FailureOverflow, Message: "Too long."}
		}
		return lifecycle.StreamFailed{
			Ticket: stream.Ticket, Parts: stream.Parts, Failure: f, Retryable: a.has("passing"), Usage: usage(a), Refusal: s.refusal(a),
		}
	},
	"clear": func(s *scenario, a args) lifecycle.Command {
		return lifecycle.CallCleared{Ticket: s.ticket(a.word(0), a), Snapshot: snapshot(a)}
	},
	"ask": func(s *scenario, a args) lifecycle.Command {
		request := session.Request{Action: "shell", Resources: []string{"make"}}
		if a.has("question") {
			request = session.Request{Questions: []session.Question{{Text: "Which?"}}}
		}
		return lifecycle.CallAsks{Ticket: s.ticket(a.word(0), a), Request: request}
	},
	"finish":   func(s *scenario, a args) lifecycle.Command { return s.finish(a.word(0), "ok", a) },
	"gone":     func(s *scenario, a args) lifecycle.Command { return s.gone(a.word(0), a) },
	"delegate": (*scenario).delegate,
	"result":   (*scenario).result,
	"summary": func(s *scenario, a args) lifecycle.Command {
		return lifecycle.Summarised{Ticket: s.ticket("", a), Summary: "In short.", Shortened: a.has("shortened"), Usage: usage(a)}
	},
	"title": func(_ *scenario, a args) lifecycle.Command {
		return lifecycle.TitleWritten{Title: a.word(0), Usage: usage(a)}
	},
	"restored": func(_ *scenario, a args) lifecycle.Command {
		if a.has("error") {
			return lifecycle.FilesRestored{Failure: &session.Failure{Type: session.FailureWorkspace, Message: a.text("error")}}
		}
		return lifecycle.FilesRestored{}
	},
	"use": func(_ *scenario, a args) lifecycle.Command {
		return lifecycle.UseTree{Total: session.TreeTotal(a.word(0)), Session: "ses_child"}
	},
	"billed": (*scenario).billed,
	"full":   (*scenario).full,
	"charge": (*scenario).charge,
	"joined": (*scenario).joined,
	"again":  func(s *scenario, _ args) lifecycle.Command { return s.last },

	// What happens to the host.
	"wake": func(s *scenario, a args) lifecycle.Command {
		s.env.Now += a.millis("after")
		return lifecycle.Wake{}
	},
	"seat": func(s *scenario, a args) lifecycle.Command {
		s.env.Seat = map[string]lifecycle.Seat{"undecided": {Lacking: true}, "taken": {Lacking: true, Limit: 2}}[a.word(0)]
		return lifecycle.Wake{}
	},
	"stale": func(s *scenario, _ args) lifecycle.Command {
		s.stale = true
		return nil
	},
	"checkout": func(s *scenario, a args) lifecycle.Command {
		s.checkout = &lifecycle.Notice{Cause: session.CauseCheckout, Description: a.word(0), Subjects: []string{a.word(0)}}
		return nil
	},
	"routed": func(s *scenario, _ args) lifecycle.Command {
		s.stale = false
		return lifecycle.Wake{}
	},
	"drain": func(s *scenario, _ args) lifecycle.Command {
		s.env.Draining = true
		return nil
	},
	"restart": (*scenario).restart,
}

// prompt ID [queue] [admit-only] [text=CONTENT] [kind=KIND] [agent=NAME] [model=NAME] [root=SESSION] [fired-after=ID]
func (s *scenario) prompt(a args) lifecycle.Command {
	cmd := lifecycle.Admit{Admitted: session.Admitted{
		Item: a.word(0), Delivery: session.Steer, Digest: cmp.Or(a.text("text"), "hello"), Wake: !a.has("admit-only"),
	}}
	cmd.Kind, cmd.Input.Text, cmd.Switch = session.ItemKind(a.text("kind")), cmd.Digest, selection(a)
	cmd.Root = a.text("root")
	if previous := a.text("fired-after"); previous != "" {
		cmd.Firing = &lifecycle.Firing{Previous: previous}
	}
	if cmd.Kind == session.MoveItem {
		cmd.Input = session.Input{Move: &session.Location{Directory: "/elsewhere"}}
	}
	if a.has("queue") {
		cmd.Delivery = session.Queue
	}
	for _, e := range s.journal {
		if prior, ok := e.Data.(session.Admitted); ok && prior.Item == cmd.Item {
			cmd.Prior = prior.Digest
		}
	}
	return cmd
}

// answer REQUEST DECISION [feedback=TEXT] [choices=(A,B)]
func (s *scenario) answer(a args) lifecycle.Command {
	cmd := lifecycle.Answer{Request: s.print.ID(a.word(0))}
	cmd.Known = cmd.Request != a.word(0)
	cmd.Answer = session.Answer{Decision: session.Decision(a.word(1)), Feedback: a.text("feedback")}
	if a.has("choices") {
		cmd.Answer.Choices = [][]string{a.values("choices")}
	}
	return cmd
}

// status [after=DURATION] shows what a person is told, and the recovery index.
func (s *scenario) status(a args) lifecycle.Command {
	s.env.Now += a.millis("after")
	st := explain.Status(s.state, s.state.Stuck(s.env.Now, s.env.MaxRetryDelay), s.state.Requests())
	s.say("reason:  %s", st.Reason)
	s.say("next:    %s", st.Next)
	if note, listed := s.state.Note(); listed {
		s.say("index:   %s", lifecycletest.Words("listed", lifecycletest.When(note.Dormant, "dormant"), lifecycletest.When(note.Asking != "", "asking"), lifecycletest.When(note.Due != 0, "timer"), lifecycletest.When(note.Paused != nil, "paused"), lifecycletest.When(note.Queued != nil, "queued")))
	}
	return nil
}

// stream [text=TEXT]
func (s *scenario) stream(a args) lifecycle.Streaming {
	cmd := lifecycle.Streaming{Ticket: s.ticket("", a)}
	if a.has("text") {
		cmd.Parts = []lifecycle.Part{{PartRef: session.PartRef{Message: cmd.Message, Kind: session.TextPart}, Text: a.text("text")}}
	}
	return cmd
}

// reply [text=TEXT] [calls=(TOOL,TOOL)] [tokens=N] [cut] [silent], where only shell has effects.
func (s *scenario) reply(a args) lifecycle.Command {
	stream := s.stream(a)
	cmd := lifecycle.StreamEnded{Ticket: stream.Ticket, Parts: stream.Parts, Usage: usage(a), Silent: a.has("silent")}
	if a.has("cut") {
		cmd.Finish = session.FinishLength
	}
	for _, tool := range a.values("calls") {
		s.calls++
		call := session.Call{ID: fmt.Sprint("call_", s.calls), Tool: tool, Arguments: "{}"}
		cmd.Calls = append(cmd.Calls, lifecycle.Call{Call: call, Repeatable: tool != "shell"})
	}
	return cmd
}

// finish CALL [output=TEXT] [error=TEXT] [job] [snapshot=(START,END)]
func (s *scenario) finish(call, output string, a args) lifecycle.CallFinished {
	cmd := lifecycle.CallFinished{Ticket: s.ticket(call, a), Result: session.Result{Output: []string{cmp.Or(a.text("output"), output)}}}
	if a.has("error") {
		cmd.Result = session.Result{Failure: &session.Failure{Type: session.FailureTool, Message: a.text("error")}}
	}
	cmd.Snapshot = snapshot(a)
	if a.has("job") {
		cmd.Job = &session.Job{ID: "marker of " + call, Call: call, Awaited: a.has("awaited")}
	}
	return cmd
}

// gone JOB [news]
func (s *scenario) gone(job string, a args) lifecycle.JobGone {
	cmd := lifecycle.JobGone{Job: s.print.ID(job)}
	if a.has("news") {
		cmd.News = &session.Input{Text: "It has ended."}
	}
	return cmd
}

// joined [text=TEXT] [finished=(CALL)] [cut=(CALL)] [gone=(JOB)] [lost=CAUSE] [ended]
// [processes=N] [killed=N] [prompts=N] [tokens=N] [old-owner] [left] [snapshot=(START,END)]
func (s *scenario) joined(a args) lifecycle.Command {
	cmd := lifecycle.Joined{
		Epoch: s.env.Epoch, Lost: a.text("lost"), Snapshot: snapshot(a), Usage: usage(a), Left: a.has("left"),
		Processes: a.number("processes", 0), Killed: a.number("killed", 0), Prompts: a.number("prompts", 0),
		Ended: a.has("ended"),
	}
	if a.has("old-owner") {
		cmd.Epoch--
	}
	if a.has("text") {
		cmd.Stream = new(s.stream(a))
	}
	for _, call := range a.values("finished") {
		cmd.Finished = append(cmd.Finished, s.finish(call, "ok", a))
	}
	for _, call := range a.values("cut") {
		cmd.Cut = append(cmd.Cut, s.finish(call, "so far", a))
	}
	for _, job := range a.values("gone") {
		cmd.Gone = append(cmd.Gone, s.gone(job, a))
	}
	return cmd
}

// restart [after=DURATION] [leftovers] [without=N] [snapshot] [keeper=running|ended|killed]
// hands the session to a new owner. Unless it has drained, that is a crash. Leftovers are
// processes that would not end, and "without" cuts the journal's last events off. The
// keeper holds nothing, unless "keeper" says how it holds every tree.
func (s *scenario) restart(a args) lifecycle.Command {
	s.journal = s.journal[:len(s.journal)-a.number("without", 0)]
	from := &lifecycle.State{}
	if a.has("snapshot") {
		data, err := json.Marshal(s.state)
		if err := errors.Join(err, json.Unmarshal(data, from)); err != nil {
			a.t.Fatal(err)
		}
	}
	s.state = replay(from, s.journal)
	s.env.Now += a.millis("after")
	s.env.Epoch++
	s.env.Draining = false
	cmd := lifecycle.Recover{Ended: !a.has("leftovers")}
	switch a.text("keeper") {
	case "running":
		cmd.Held = s.state.Reattachable()
		cmd.Running = cmd.Held
	case "ended":
		cmd.Held = s.state.Reattachable()
	case "killed":
		cmd.Cut = append(cmd.Cut, s.finish(s.state.InDoubt().ID, "so far", a))
	}
	if n := len(s.state.Markers()) - len(cmd.Held); n > 0 {
		s.say("reap:    %d process tree", n)
	}
	return cmd
}
