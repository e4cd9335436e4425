package main

import (
	"github.com/spf13/cobra"

	"github.com/troupe/troupe/bench"
)

func newBenchCommand() *cobra.Command {
	cmd := bench.NewCommand(newServeCommand)
	for _, sub := range cmd.Commands() {
		if sub.Name() == "serve" { // It has its own answer to signals.
			continue
		}
		run := sub.RunE
		sub.RunE = func(cmd *cobra.Command, args []string) error {
			stop, _, release := notifyTwice(cmd.Context())
			defer release()
			cmd.SetContext(stop)
			return run(cmd, args)
		}
	}
	return cmd
}
