package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/remote"
	"github.com/troupe/troupe/internal/report"
	"github.com/troupe/troupe/internal/server"
)

func newListCommand(f *sessionFlags) *cobra.Command {
	var (
		filter remote.Filter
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
	must(cmd.MarkFlagDirname("dir"))

	list := f.visiting(func(ctx context.Context, v *visit, _ []string) (err error) {
		if filter.Directory != "" {
			if filter.Directory, err = filepath.Abs(filter.Directory); err != nil {
				return err
			}
		}
		rows, more, err := v.Overview(ctx, filter, int(limit))
		if err != nil {
			return err
		}
		if err := v.print(rows, report.List(rows, v.style)); err != nil {
			return err
		}
		switch {
		case more:
			fmt.Fprintln(v.stderr, "There are more. Raise --limit to see them.")
		case len(rows) == 0:
			fmt.Fprintln(v.stderr, "No sessions.")
		}
		for _, row := range rows {
			if row.State.Busy() {
				v.noteNoHost("the states are as the last one left them.")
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
			return report.JSON(cmd.OutOrStdout(), []remote.Row{})
		}
		return nil
	}
	return cmd
}
