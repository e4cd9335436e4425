package main

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/cmd/troupe/internal/report"
	"github.com/troupe/troupe/internal/base/term"
)

// usageFlags select and shape a report on usage.
type usageFlags struct {
	query  session.UsageQuery
	group  []string
	format *choice
	disk   bool
}

func newUsageCommand() *cobra.Command {
	var host sessionFlags
	var f usageFlags
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Report cost, tokens and steps by day, user and model",
		Long: `Report cost, tokens and steps by day, user and model. Days are in UTC.

Below the table are the users' budgets and limits on disk, beside what they have
used. A member sees only their own figures.`,
		Example: `  troupe usage
  troupe usage --from 2026-01-01 --to 2026-01-31 --by user
  troupe usage --user alice --format csv > alice.csv`,
		Args: cobra.NoArgs,
	}
	host.register(cmd)
	f.format = choiceFlag(cmd, "format", "text", "the output format", "text", "json", "csv")
	host.isJSON = func() bool { return f.format.value == "json" }
	flags := cmd.Flags()
	flags.StringVar(&f.query.From, "from", "", "the first `day`, such as 2026-01-31 (default 29 days before the last)")
	flags.StringVar(&f.query.To, "to", "", "the last `day` (default today)")
	flags.StringVar(&f.query.User, "user", "", "only the user with this `name`")
	flags.StringVar(&f.query.Model, "model", "", "only this `model`, as provider/name, or this provider's")
	flags.StringSliceVar(&f.group, "by", []string{"day", "user", "model"}, "the `keys` to group and sort by")
	flags.BoolVar(&f.disk, "disk", false, "also measure the disk of users who have no limit on it")
	cmd.RunE = host.runWithHost(func(ctx context.Context, inv *invocation, _ []string) error { return f.run(ctx, inv) })
	return cmd
}

func (f *usageFlags) run(ctx context.Context, inv *invocation) error {
	for _, key := range f.group {
		f.query.Group = append(f.query.Group, session.UsageKey(key))
	}
	usage, err := inv.Usage(ctx, f.query)
	if err != nil {
		return err
	}
	if f.format.value == "csv" {
		text := report.UsageCSV(usage)
		if term.Is(inv.stdout) {
			text = term.Clean(text)
		}
		_, err := io.WriteString(inv.stdout, text)
		return err
	}
	limits, err := inv.Standings(ctx, "", f.disk)
	if err != nil {
		return err
	}
	// The filter may name a user who has been removed, and has usage but no limits.
	limits = slices.DeleteFunc(limits, func(s session.Standing) bool {
		name, _, _ := strings.Cut(s.User, "~")
		return f.query.User != "" && !strings.EqualFold(f.query.User, name) && !strings.EqualFold(f.query.User, s.User)
	})
	all := struct {
		session.UsageReport
		Limits []session.Standing `json:"limits"`
	}{usage, limits}
	return inv.print(all, report.Usage(usage, inv.style)+report.Standings(limits, inv.style))
}
