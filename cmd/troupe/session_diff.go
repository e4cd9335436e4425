package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/cmd/troupe/internal/report"
	"github.com/troupe/troupe/cmd/troupe/internal/turn"
	"github.com/troupe/troupe/internal/base/term"
)

func newDiffCommand(f *sessionFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "diff SESSION|TASK",
		Short: "Print all that a session has changed, as a patch",
		Long: `Print all that a session and its subagents have changed, as a patch for git apply.

The patch has the changes of every turn, whether or not they were committed. Its
paths start at the top of the checkout. What it cannot hold, such as an ignored
file, is named on stderr.`,
		Example:           "  troupe session diff ses_... | git apply",
		Args:              sessionArg(0),
		ValidArgsFunction: f.completeSessionArg,
		RunE: f.runWithHost(func(ctx context.Context, inv *invocation, args []string) error {
			found, err := findWork(ctx, inv.Client, args[0])
			if err != nil {
				return err
			}
			changes, err := inv.Changes(ctx, found.session, true)
			if found.task != nil && turn.HasStatus(err, http.StatusNotFound) {
				return fmt.Errorf("the task has no session, and so no changes (it is %s)", report.TaskStanding(*found.task))
			}
			if err != nil {
				return err
			}
			var patch strings.Builder
			for _, file := range changes.Files {
				patch.WriteString(file.Patch)
			}
			text := patch.String()
			if term.Is(inv.stdout) {
				text = term.Clean(text)
			}
			defer fmt.Fprint(inv.stderr, report.Caveats(changes))
			return inv.print(changes, text)
		}),
	}
}
