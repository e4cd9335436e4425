package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/cmd/troupe/internal/report"
	"github.com/troupe/troupe/cmd/troupe/internal/turn"
	"github.com/troupe/troupe/internal/server"
)

func newListCommand(f *sessionFlags) *cobra.Command {
	var (
		filter client.Filter
		limit  uint16
	)
	cmd := &cobra.Command{
		Use:               "list",
		Short:             "List sessions, the latest first",
		Example:           "  troupe session list --dir . --limit 10",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.Flags().Uint16VarP(&limit, "limit", "n", 50, "list at most this `number` of sessions")
	cmd.Flags().StringVar(&filter.Directory, "dir", "", "list only the sessions in this `directory`")
	cmd.Flags().StringVar(&filter.Search, "search", "", "list only the sessions with this `text` in their title")
	cmd.Flags().StringVar(&filter.User, "user", "", "list only the sessions of the user with this `name`")
	must(cmd.MarkFlagDirname("dir"))

	list := f.runWithHost(func(ctx context.Context, inv *invocation, _ []string) (err error) {
		if filter.Directory != "" {
			if filter.Directory, err = filepath.Abs(filter.Directory); err != nil {
				return err
			}
		}
		rows, more, err := inv.overview(ctx, filter, int(limit))
		if err != nil {
			return err
		}
		if err := inv.print(rows, report.List(rows, inv.style)); err != nil {
			return err
		}
		switch {
		case more:
			fmt.Fprintln(inv.stderr, "There are more. Raise --limit to see them.")
		case len(rows) == 0:
			fmt.Fprintln(inv.stderr, "No sessions.")
		}
		for _, row := range rows {
			if row.State.Busy() {
				inv.noteNoHost("these are the states from when it stopped.")
				break
			}
		}
		return nil
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := list(cmd, args)
		if !errors.Is(err, server.ErrNoData) {
			return err
		}
		cmd.PrintErrln("troupe:", err)
		if f.isJSON() {
			return report.JSON(cmd.OutOrStdout(), []report.Row{})
		}
		return nil
	}
	return cmd
}

// overview returns up to limit sessions with their states, and whether there are more.
func (inv *invocation) overview(
	ctx context.Context, f client.Filter, limit int,
) (rows []report.Row, more bool, err error) {
	sessions, err := inv.Totals(ctx, f, limit+1)
	if err != nil {
		return nil, false, err
	}
	active, err := inv.Active(ctx)
	if err != nil {
		return nil, false, err
	}
	rows = []report.Row{}
	for _, s := range sessions[:min(limit, len(sessions))] {
		row := report.Row{Session: s.Session, User: s.User, Total: s.Total, State: session.Idle}
		if _, busy := slices.BinarySearch(active, s.ID); busy {
			row.State = session.Running
		}
		// Reading a status loads the session, so skip those that are plainly idle.
		if row.State.Busy() || s.Outcome != session.Succeeded {
			status, err := inv.Status(ctx, s.ID)
			if err == nil {
				row.State = status.State
			} else if !turn.HasStatus(err, http.StatusNotFound) {
				return nil, false, err
			}
		}
		rows = append(rows, row)
	}
	return rows, len(sessions) > limit, nil
}
