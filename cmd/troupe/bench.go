package main

import (
	"github.com/spf13/cobra"

	"github.com/troupe/troupe/bench"
)

func newBenchCommand() *cobra.Command {
	cmd := bench.NewCommand(newServeCommand)
	for _, sub := range cmd.Commands() {
		if sub.Name() == "serve" { // It handles signals itself.
			continue
		}
		run := sub.RunE
		sub.RunE = func(cmd *cobra.Command, args []string) error {
			stop, _, release := signalContexts(cmd.Context())
			defer release()
			cmd.SetContext(stop)
			return run(cmd, args)
		}
	}
	return cmd
}
