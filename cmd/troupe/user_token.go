package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/config"
)

// expiresFlag adds --expires, whose value is zero unless it is given.
func expiresFlag(cmd *cobra.Command) *time.Duration {
	lifetime := new(time.Duration)
	cmd.Flags().Func("expires", "end the token after this `duration`, such as 12h or 30d (default: never)", func(text string) (err error) {
		*lifetime, err = config.ParseDuration(text)
		return err
	})
	return lifetime
}
