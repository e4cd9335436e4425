package main

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/cmd/troupe/internal/report"
)

func newExportCommand(f *sessionFlags) *cobra.Command {
	var sanitize bool
	cmd := &cobra.Command{
		Use:   "export SESSION",
		Short: "Print a session as JSON, for Troupe or OpenCode to import",
		Long: `Print a session as JSON, for Troupe or OpenCode to import.

A step that is under way is left out. Subagents are sessions of their own.`,
		Example:           "  troupe session export ses_... > session.json",
		Args:              sessionArg(0),
		ValidArgsFunction: f.completeSessionArg,
	}
	cmd.Flags().BoolVar(&sanitize, "sanitize", false, "replace texts, files and paths with placeholders")
	cmd.RunE = f.runWithSession(func(ctx context.Context, inv *invocation, args []string) error {
		file, err := inv.Export(ctx, args[0], sanitize)
		if err != nil {
			return err
		}
		var line, indented bytes.Buffer
		if err := report.JSON(&line, file); err != nil {
			return err
		}
		if err := json.Indent(&indented, line.Bytes(), "", "  "); err != nil {
			return err
		}
		return inv.print(file, indented.String())
	})
	return cmd
}
