package main

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/internal/config"
)

// userFlags are the changes to a user's settings.
type userFlags struct {
	// change has all but the budgets, which depend on those that the user has.
	change     client.UserChange
	day, month *budgetChange
}

func newUserFlags(cmd *cobra.Command) *userFlags {
	f := &userFlags{day: newBudgetChange(cmd, "day-"), month: newBudgetChange(cmd, "month-")}
	flags := cmd.Flags()
	flags.StringVar(&f.change.Role, "role", "", "the `role`: member or admin")
	flags.BoolFunc("host-keys", "whether the user's work may use the host's keys: --host-keys or --host-keys=false", func(text string) error {
		allowed, err := strconv.ParseBool(text)
		f.change.HostKeys = &allowed
		return err
	})
	flags.Func("running", "the limit on the `number` of sessions that run at once", func(text string) error {
		count, err := strconv.Atoi(text)
		f.change.Limits.Running = &count
		return err
	})
	flags.Func("disk", "the limit on the `size` of the user's files, such as 20GiB", func(text string) error {
		size, err := config.ParseSize(text)
		f.change.Limits.DiskBytes = &size
		return err
	})
	cmd.PreRunE = func(*cobra.Command, []string) error { return errors.Join(f.day.check(), f.month.check()) }
	return f
}

// reset takes the value of --reset.
func (f *userFlags) reset(list string) error {
	settings := map[string]string{"day": "day", "month": "month", "running": "running", "disk": "diskBytes", "host-keys": "hostKeys"}
	for name := range strings.SplitSeq(list, ",") {
		if settings[name] == "" {
			return errors.New("use day, month, running, disk or host-keys")
		}
		f.change.Reset = append(f.change.Reset, settings[name])
	}
	return nil
}

func (f *userFlags) changesBudgets() bool { return f.day.given() || f.month.given() }

// changeOf returns the change to u's budgets, which keeps the limits that no flag names.
func (f *userFlags) changeOf(u client.UserInfo) (c client.UserChange) {
	if f.day.given() {
		c.Limits.Day = new(f.day.over(*u.Limits.Day))
	}
	if f.month.given() {
		c.Limits.Month = new(f.month.over(*u.Limits.Month))
	}
	return c
}
