package main

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/cmd/troupe/internal/report"
	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/config"
)

func newUserTokenCommand(f *sessionFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Make, list and revoke a user's tokens",
		Long: `Make, list and revoke a user's tokens, or with no name your own. A token goes
wherever the password does, such as in TROUPE_PASSWORD or OPENCODE_PASSWORD.`,
	}
	cmd.AddCommand(newTokenCreateCommand(f), newTokenListCommand(f), newTokenRevokeCommand(f))
	return cmd
}

func newTokenCreateCommand(f *sessionFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create [NAME]",
		Short: "Print a new token",
		Long: `Print a new token. The host keeps only its hash, so it cannot be shown again.
One that a member makes expires and is revoked with the token that they have used.`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: f.completeUsers,
	}
	var n client.NewToken
	cmd.Flags().StringVar(&n.Label, "label", "", "a `text` that identifies the token, such as laptop")
	lifetime := expiresFlag(cmd)
	cmd.RunE = f.runWithHost(func(ctx context.Context, inv *invocation, args []string) error {
		name, err := inv.nameOrOwn(ctx, args)
		if err != nil {
			return err
		}
		if *lifetime > 0 {
			n.ExpiresIn = new(int64(math.Ceil(lifetime.Seconds())))
		}
		t, err := inv.CreateToken(ctx, name, n)
		if err != nil {
			return err
		}
		return inv.print(t, term.Clean(t.Token)+"\n")
	})
	return cmd
}

func newTokenListCommand(f *sessionFlags) *cobra.Command {
	return &cobra.Command{
		Use:               "list [NAME]",
		Short:             "List the tokens that have not expired",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: f.completeUsers,
		RunE: f.runWithHost(func(ctx context.Context, inv *invocation, args []string) error {
			name, err := inv.nameOrOwn(ctx, args)
			if err != nil {
				return err
			}
			all, err := inv.Tokens(ctx, name)
			if err != nil {
				return err
			}
			if len(all) == 0 {
				fmt.Fprintln(inv.stderr, "No tokens.")
			}
			return inv.print(all, report.Tokens(all, inv.style))
		}),
	}
}

func newTokenRevokeCommand(f *sessionFlags) *cobra.Command {
	return &cobra.Command{
		Use:               "revoke [NAME] ID",
		Short:             "Revoke a token, by its id or itself, with those that it has made",
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: f.completeUsers,
		RunE: f.runWithHost(func(ctx context.Context, inv *invocation, args []string) error {
			last := len(args) - 1
			name, err := inv.nameOrOwn(ctx, args[:last])
			if err != nil {
				return err
			}
			if err := inv.RevokeToken(ctx, name, args[last]); err != nil {
				return err
			}
			return inv.print(map[string]bool{"revoked": true}, "Revoked.\n")
		}),
	}
}

// nameOrOwn returns the name in args, or else that of the user who asks.
func (inv *invocation) nameOrOwn(ctx context.Context, args []string) (string, error) {
	if len(args) > 0 {
		return args[0], nil
	}
	me, err := inv.Me(ctx)
	return me.Name, err
}

// expiresFlag adds --expires, whose value is zero unless it is given.
func expiresFlag(cmd *cobra.Command) *time.Duration {
	lifetime := new(time.Duration)
	cmd.Flags().Func("expires", "end the token after this `duration`, such as 12h or 30d (default: never)", func(text string) (err error) {
		*lifetime, err = config.ParseDuration(text)
		return err
	})
	return lifetime
}
