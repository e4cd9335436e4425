package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/cmd/troupe/internal/demo"
)

func newDemoCommand() *cobra.Command {
	var (
		sessions      int
		cluster, stay bool
	)
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch many sessions work, a cancel and a crash, with no key",
		Long: `Start a real host in a scratch folder, with a scripted model.
Many sessions fix a bug at once, a stubborn tool is cancelled, and the host is
killed in mid-turn and restarted. The demo checks each claim that it prints.

It uses neither your config nor your data folder, and leaves nothing behind.`,
		Example:           "  troupe demo --sessions 200",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if sessions < 1 || sessions > demo.MaxSessions {
				return usagef("--sessions must be from 1 to %d", demo.MaxSessions)
			}
			self, err := os.Executable()
			if err != nil {
				return err
			}
			stop, _, release := signalContexts(cmd.Context())
			defer release()
			return demo.Run(stop, demo.Options{
				Executable: self,
				Sessions:   sessions,
				Cluster:    cluster,
				Stay:       stay,
				Out:        cmd.OutOrStdout(),
			})
		},
	}
	cmd.Flags().IntVar(&sessions, "sessions", 32, "the `number` of sessions that work at once")
	cmd.Flags().BoolVar(&cluster, "cluster", false, "start three nodes, and kill one")
	cmd.Flags().BoolVar(&stay, "stay", false, "keep the host and its web console up until Ctrl-C")
	return cmd
}
