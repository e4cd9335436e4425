package main

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/cmd/troupe/internal/report"
)

const budgetHelp = `

Each flag changes one limit, and 0 removes it. Work that reaches a limit is
paused before its next step, and goes on when the limit is raised.`

func newSessionBudgetCommand(f *sessionFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "budget SESSION",
		Short:             "Show or set what a session may spend, with all its children",
		Long:              "Show or set what a session may spend, with all its children." + budgetHelp,
		Example:           "  troupe session budget ses_... --cost 5 --time 2h",
		Args:              sessionArg(0),
		ValidArgsFunction: f.completeSessionArg,
	}
	limits := newBudgetFlags(cmd)
	cmd.RunE = f.runWithSession(func(ctx context.Context, inv *invocation, args []string) error {
		return limits.apply(inv,
			func() (session.Account, error) { return inv.Budget(ctx, args[0]) },
			func(b *session.Budget) (session.Account, error) { return inv.SetBudget(ctx, args[0], b) })
	})
	return cmd
}

func newDayBudgetCommand() *cobra.Command {
	var f sessionFlags
	cmd := &cobra.Command{
		Use:     "budget",
		Short:   "Show or set what the host may spend in a day",
		Long:    "Show or set what the host, or a whole cluster, may spend in a day in UTC." + budgetHelp,
		Example: "  troupe budget --cost 200",
		Args:    cobra.NoArgs,
	}
	f.register(cmd)
	f.isJSON = formatFlag(cmd)
	limits := newBudgetFlags(cmd)
	cmd.RunE = f.runWithHost(func(ctx context.Context, inv *invocation, _ []string) error {
		return limits.apply(inv,
			func() (session.Account, error) { return inv.DayBudget(ctx) },
			func(b *session.Budget) (session.Account, error) { return inv.SetDayBudget(ctx, b) })
	})
	return cmd
}

// budgetChange is the flags that change some limits of a budget.
type budgetChange struct {
	changed func(name string) bool
	limits  session.Budget
	time    time.Duration
}

// limitNames are those of the flags, after their prefix.
var limitNames = []string{"cost", "tokens", "steps", "time"}

func newBudgetChange(cmd *cobra.Command, prefix string) *budgetChange {
	flags := cmd.Flags()
	f := &budgetChange{changed: func(name string) bool { return flags.Changed(prefix + name) }}
	flags.Float64Var(&f.limits.Cost, prefix+"cost", 0, "the limit in US `dollars`")
	flags.Int64Var(&f.limits.Tokens, prefix+"tokens", 0, "the limit on the `number` of tokens of all kinds")
	flags.Int64Var(&f.limits.Steps, prefix+"steps", 0, "the limit on the `number` of model replies")
	flags.DurationVar(&f.time, prefix+"time", 0, "the limit on how long models and tools work, as a `duration` such as 90m")
	return f
}

func (f *budgetChange) check() error {
	negative := f.limits.Cost < 0 || f.limits.Tokens < 0 || f.limits.Steps < 0 || f.time < 0
	if negative || math.IsNaN(f.limits.Cost) || math.IsInf(f.limits.Cost, 0) {
		return usagef("a limit must be a positive number, or 0 for no limit")
	}
	return nil
}

func (f *budgetChange) given() bool { return slices.ContainsFunc(limitNames, f.changed) }

// over returns b with the limits that the flags name.
func (f *budgetChange) over(b session.Budget) session.Budget {
	if f.changed("cost") {
		b.Cost = f.limits.Cost
	}
	if f.changed("tokens") {
		b.Tokens = f.limits.Tokens
	}
	if f.changed("steps") {
		b.Steps = f.limits.Steps
	}
	if f.changed("time") {
		b.TimeMs = (f.time + time.Millisecond - 1).Milliseconds() // Rounding down could make it no limit.
	}
	return b
}

// budgetFlags are the changes to a budget.
type budgetFlags struct {
	*budgetChange
	reset bool
}

func newBudgetFlags(cmd *cobra.Command) *budgetFlags {
	f := &budgetFlags{budgetChange: newBudgetChange(cmd, "")}
	cmd.Flags().BoolVar(&f.reset, "reset", false, "return to the config's limits")
	for _, name := range limitNames {
		cmd.MarkFlagsMutuallyExclusive("reset", name)
	}
	cmd.PreRunE = func(*cobra.Command, []string) error { return f.check() }
	return f
}

// apply changes the limits that the flags name, keeps the others, and shows the account.
func (f *budgetFlags) apply(
	inv *invocation, get func() (session.Account, error), set func(*session.Budget) (session.Account, error),
) error {
	if f.reset { // This reads nothing first, so that it can replace a damaged budget.
		get = func() (session.Account, error) { return set(nil) }
	}
	account, err := get()
	if err != nil {
		return err
	}
	if f.given() {
		account, err = set(new(f.over(account.Budget)))
	}
	if err != nil {
		return err
	}
	return inv.print(account, report.Account(account, inv.style))
}
