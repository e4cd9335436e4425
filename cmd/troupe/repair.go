package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/cmd/troupe/internal/report"
	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/relay"
	"github.com/troupe/troupe/persistence"
)

func newRepairCommand() *cobra.Command {
	var host hostFlags
	cmd := &cobra.Command{
		Use:   "repair",
		Short: "Salvage a damaged data folder, and say what is lost",
		Long: `Salvage a damaged data folder, and say what is lost. Stop its host first.

The damaged journal is kept, unchanged, in a folder of its own. Sessions that had
work under way become unknown, so nothing runs until they are prompted or resumed.
A folder with no damage is left as it is.`,
		Example: "  troupe repair --data /srv/troupe",
		Args:    cobra.NoArgs,
	}
	host.register(cmd)
	isJSON := formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		o, err := host.options()
		if err != nil {
			return err
		}
		if persistence.IsUnused(o.DataDir) {
			return fmt.Errorf("%s is not a data folder", o.DataDir)
		}
		return withoutHost(cmd, isJSON(), func(ctx context.Context, inv *invocation) error {
			meter := report.NewMeter(inv.stderr)
			r, err := actors.Repair(ctx, o.DataDir, meter.Show)
			meter.Clear()
			if err != nil {
				return err
			}
			return inv.print(r, report.Repaired(r))
		})
	}
	return cmd
}

func newRelayRepairCommand(f *relayFolder) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "repair",
		Short: "Salvage the relay's damaged store, and say what is lost",
		Long: `Salvage the relay's damaged store, and say what is lost. Stop the relay first.

The damaged store is kept, unchanged, in a folder of its own. If any write is lost,
every token is revoked, since that write may have been a revocation.`,
		Args: cobra.NoArgs,
	}
	return f.adminCommand(cmd, func(admin relay.Admin, _ []string) (any, string, error) {
		r, err := admin.Repair(cmd.Context())
		if r.Kept == "" {
			return r, "Found no damage. Nothing was changed.\n", err
		}
		var text strings.Builder
		for _, problem := range r.Problems {
			fmt.Fprintf(&text, "Damaged: %s.\n", problem)
		}
		if r.Lost {
			text.WriteString("Lost: some writes. Every token is revoked: issue new ones, and check `troupe relay users`.\n")
		}
		for _, t := range r.Revoked {
			fmt.Fprintf(&text, "Revoked %s of %s.\n", t.ID, t.User)
		}
		fmt.Fprintf(&text, "The damaged store is in %s. Remove it when you no longer need it.\n", r.Kept)
		return r, term.Clean(text.String()), err
	})
}
