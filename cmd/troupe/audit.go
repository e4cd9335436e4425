package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/cmd/troupe/internal/report"
)

func newAuditCommand() *cobra.Command {
	var (
		f     sessionFlags
		q     session.AuditQuery
		limit uint32
		since time.Duration
	)
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "List sign-ins, changes to users, tokens and keys, deletions and refusals",
		Example: `  troupe audit --user ann --since 24h
  troupe audit --action token --format json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	f.register(cmd)
	f.isJSON = formatFlag(cmd)
	cmd.Flags().Uint32VarP(&limit, "limit", "n", 100, "list at most this `number` of entries, the newest first")
	cmd.Flags().DurationVar(&since, "since", 0, "list only the last `duration`, such as 24h")
	cmd.Flags().StringVar(&q.User, "user", "", "list only what the user with this `id` has done, and what concerns them")
	cmd.Flags().StringVar(&q.Action, "action", "", "list only this `action`, such as token.create, or all of a noun, such as token")
	cmd.Flags().BoolVar(&q.Refused, "refused", false, "list only refusals")
	cmd.RunE = f.runWithHost(func(ctx context.Context, inv *invocation, _ []string) error {
		q.Limit = int(limit) + 1
		if since != 0 {
			q.Since = session.Millis(time.Now().Add(-since).UnixMilli())
		}
		entries, err := inv.Audit(ctx, q)
		if err != nil {
			return err
		}
		switch {
		case len(entries) > int(limit):
			entries = entries[:limit]
			defer fmt.Fprintln(inv.stderr, "There are more. Raise --limit to see them.")
		case len(entries) == 0:
			fmt.Fprintln(inv.stderr, "No entries.")
		}
		return inv.print(entries, report.Audit(entries, inv.style))
	})
	return cmd
}
