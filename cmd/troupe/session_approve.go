package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/cmd/troupe/internal/report"
	"github.com/troupe/troupe/cmd/troupe/internal/turn"
	"github.com/troupe/troupe/internal/base/term"
)

type approveFlags struct {
	always, reject bool
	message        string
	answers        []string
}

func newApproveCommand(f *sessionFlags) *cobra.Command {
	var a approveFlags
	cmd := &cobra.Command{
		Use:   "approve SESSION [REQUEST]",
		Short: "Approve or reject a tool call, or answer a session's questions",
		Long: `Approve or reject a tool call, or answer a session's questions.

The requests of its subagents count as its own. REQUEST is needed only if several
are open. A rejection ends the turn, unless --message tells the model how to go on.`,
		Example: `  troupe session approve ses_...
  troupe session approve ses_... --reject --message "Use the staging database"
  troupe session approve ses_... --answer Blue --answer 1,3`,
		Args:              sessionArg(1),
		ValidArgsFunction: f.completeRequestArg,
		RunE:              f.runWithSession(a.approve),
	}
	flags := cmd.Flags()
	flags.BoolVar(&a.always, "always", false, "also approve such calls in this project from now on")
	flags.BoolVar(&a.reject, "reject", false, "refuse the call, or dismiss the questions")
	flags.StringVar(&a.message, "message", "", "with --reject, the `text` to tell the model")
	flags.StringArrayVar(&a.answers, "answer", nil, "an option's label or number, or any `text`; once for each question")
	cmd.MarkFlagsMutuallyExclusive("always", "reject", "answer")
	return cmd
}

func (a *approveFlags) approve(ctx context.Context, inv *invocation, args []string) error {
	requests, err := inv.Requests(ctx, args[0])
	if err != nil {
		return err
	}
	request, err := pickRequest(requests, args[1:])
	if err != nil {
		return err
	}
	answer, err := a.answer(request)
	if err != nil {
		return err
	}
	if err := inv.Answer(ctx, request, answer); err != nil {
		return err
	}
	if answer.Decision != session.Reject || answer.Feedback != "" {
		defer inv.noteNoHost("the turn cannot go on yet.")
	}
	return inv.print(struct {
		Request session.Request `json:"request"`
		Answer  session.Answer  `json:"answer"`
	}{request, answer}, report.Answer(request, answer)+"\n")
}

// pickRequest returns the request that is named, or else the only one.
func pickRequest(open []session.Request, named []string) (session.Request, error) {
	switch {
	case len(named) > 0:
		if i := slices.IndexFunc(open, func(r session.Request) bool { return r.ID == named[0] }); i >= 0 {
			return open[i], nil
		}
		return session.Request{}, fmt.Errorf("the session has no open request %q", named[0])
	case len(open) == 0:
		return session.Request{}, errors.New("the session has no open request")
	case len(open) == 1:
		return open[0], nil
	}
	var list strings.Builder
	for _, r := range open {
		fmt.Fprintf(&list, "\n  %s  %s", r.ID, report.Subject(r))
	}
	return session.Request{}, usagef("the session has %d open requests, so name one:%s", len(open), list.String())
}

func (a *approveFlags) answer(r session.Request) (session.Answer, error) {
	switch {
	case a.reject:
		return session.Answer{Decision: session.Reject, Feedback: a.message}, nil
	case a.message != "":
		return session.Answer{}, usagef("--message needs --reject")
	case len(r.Questions) == 0 && len(a.answers) > 0:
		return session.Answer{}, usagef("the request is an approval, and takes no --answer:\n%s", report.Request(r))
	case len(a.answers) != len(r.Questions):
		return session.Answer{}, usagef("give one --answer for each of %s:\n%s",
			term.Count(len(r.Questions), "question"), report.Request(r))
	case a.always:
		return session.Answer{Decision: session.Always}, nil
	}
	answer := session.Answer{Decision: session.Once}
	for i, q := range r.Questions {
		answer.Choices = append(answer.Choices, turn.Choose(q, a.answers[i]))
	}
	return answer, nil
}

func (f *sessionFlags) completeRequestArg(
	cmd *cobra.Command, args []string, prefix string,
) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) != 1 {
		return f.completeSessionArg(cmd, args, prefix)
	}
	return f.complete(cmd, prefix, func(ctx context.Context, c *client.Client, offer func(id, about string)) {
		requests, _ := c.Requests(ctx, args[0])
		for _, r := range requests {
			offer(r.ID, report.Subject(r))
		}
	})
}
