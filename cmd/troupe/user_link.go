package main

import (
	"context"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/internal/front/protocol"
)

func newUserLinkCommand(f *sessionFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "link NAME SUBJECT",
		Short: "Have an account at the host's issuer sign in as a user",
		Long: `Have an account at the host's issuer sign in as a user who was added by name.
SUBJECT is the account's claim "sub". A person whose name is taken is shown it
when they try to sign in, and the audit stream has it too.`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: f.completeUsers,
		RunE: f.runWithHost(func(ctx context.Context, inv *invocation, args []string) error {
			return inv.changeAccount(ctx, http.MethodPut, args[0], protocol.Account{Subject: args[1]})
		}),
	}
}

func newUserUnlinkCommand(f *sessionFlags) *cobra.Command {
	return &cobra.Command{
		Use:               "unlink NAME",
		Short:             "Have no account sign in as a user, and end the sign-ins",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: f.completeUsers,
		RunE: f.runWithHost(func(ctx context.Context, inv *invocation, args []string) error {
			return inv.changeAccount(ctx, http.MethodDelete, args[0], nil)
		}),
	}
}

func (inv *invocation) changeAccount(ctx context.Context, method, name string, body any) error {
	var reply protocol.Data[client.UserInfo]
	if err := inv.Call(ctx, method, "/api/troupe/user/"+url.PathEscape(name)+"/account", body, &reply); err != nil {
		return err
	}
	return inv.printUser(reply.Data)
}
