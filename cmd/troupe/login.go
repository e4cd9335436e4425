package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/cmd/troupe/internal/login"
	"github.com/troupe/troupe/cmd/troupe/internal/turn"
	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/identity/token"
	"github.com/troupe/troupe/internal/server"
)

func logins() login.Store { return login.Store(config.LoginFolder(os.Getenv)) }

// addressesOf returns the URLs by which a target's token is stored. A data folder with no host has none.
func addressesOf(target server.Target) []string {
	if len(target.URLs) > 0 {
		return target.URLs
	}
	if record, live, _ := server.Find(target.Host.DataDir); live { // Connecting reports the error.
		return []string{record.URL}
	}
	return nil
}

// newLoginFamilyCommand returns a command that needs a running host. run gets a target with URLs.
func newLoginFamilyCommand(cmd *cobra.Command, run func(context.Context, server.Target) error) *cobra.Command {
	var f targetFlags
	f.register(cmd)
	cmd.Args = cobra.NoArgs
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		stop, _, release := signalContexts(cmd.Context())
		defer release()
		target, err := f.target(cmd)
		if err != nil {
			return err
		}
		target.URLs = addressesOf(target)
		if len(target.URLs) == 0 {
			return usagef("no host is running on the data folder: give a host's URL with --server")
		}
		return run(stop, target)
	}
	return cmd
}

func newLoginCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "login",
		Short: "Sign in to a host, and keep the token for later commands",
		Long: `Sign in to a host through its issuer: this shows a code to enter in a browser.
If the host has no issuer, or with --with-token, it reads a token from stdin.

Later commands with the same --server use the token, unless $TROUPE_PASSWORD or
$OPENCODE_PASSWORD is set. For a cluster, name every node that they will name.`,
		Example: `  troupe login --server https://troupe.example.com
  troupe login --server https://troupe.example.com --with-token < token.txt`,
	}
	withToken := cmd.Flags().Bool("with-token", false, "read a token from stdin, and ask no issuer")
	return newLoginFamilyCommand(cmd, func(ctx context.Context, target server.Target) (err error) {
		if err := logins().Prepare(); err != nil {
			return err
		}
		if !*withToken {
			target.Password, err = signInByDevice(ctx, cmd, target)
		}
		if *withToken || errors.Is(err, login.ErrNoIssuer) {
			target.Password, err = readToken(ctx, cmd, !*withToken)
		}
		if err != nil {
			return err
		}
		return keepToken(ctx, cmd, target)
	})
}

func signInByDevice(ctx context.Context, cmd *cobra.Command, target server.Target) (string, error) {
	c, err := server.Connect(ctx, target)
	if err != nil {
		return "", err
	}
	defer c.Close(ctx)
	return login.ByDevice(ctx, c, func(code protocol.DeviceCode) {
		cmd.PrintErrf("Open %s and enter the code %s\n", term.Word(code.URL), term.Word(code.UserCode))
		if code.CompleteURL != "" {
			cmd.PrintErrf("or open %s\n", term.Word(code.CompleteURL))
		}
	})
}

func readToken(ctx context.Context, cmd *cobra.Command, noIssuer bool) (string, error) {
	secret, err := term.ReadSecret(ctx, cmd.InOrStdin(), cmd.ErrOrStderr(), "Token: ")
	if err != nil {
		return "", err
	}
	switch {
	case token.Is(secret):
		return secret, nil
	case secret == "" && noIssuer:
		return "", fmt.Errorf("%w, so give a token on stdin; an admin makes one with `troupe user token create NAME`", login.ErrNoIssuer)
	}
	return "", fmt.Errorf("stdin holds no token, which is %d characters that begin with %s", token.Length, token.Prefix)
}

// keepToken stores the target's token, once the host has taken it.
func keepToken(ctx context.Context, cmd *cobra.Command, target server.Target) error {
	c, err := server.Connect(ctx, target)
	if err != nil {
		return err
	}
	defer c.Close(ctx)
	me, err := c.Me(ctx)
	if err != nil {
		return err
	}
	if err := logins().Save(target.URLs, target.Password); err != nil {
		return err
	}
	until := ""
	if me.Token != nil && me.Token.Expires != 0 {
		until = ", until " + time.UnixMilli(int64(me.Token.Expires)).Format("2006-01-02 15:04")
	}
	cmd.PrintErrf("Signed in as %s (%s)%s. Commands with --server %s now use this token.\n",
		term.Word(me.Name), term.Word(me.Role), until, strings.Join(target.URLs, ","))
	if server.EnvPassword(os.Getenv) != "" {
		cmd.PrintErrln("Unset TROUPE_PASSWORD and OPENCODE_PASSWORD, which come first.")
	}
	return nil
}

// storedToken returns the token of a target that has URLs, or says how to get one.
func storedToken(target server.Target) (string, error) {
	secret, err := logins().Token(target.URLs)
	if err == nil && secret == "" {
		err = fmt.Errorf("you are not signed in: run `troupe login --server %s`", strings.Join(target.URLs, ","))
	}
	return secret, err
}

func newLogoutCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "logout",
		Short: "Revoke the token that troupe login has kept, and remove it",
		Long: `Revoke the token that troupe login has kept, with the tokens and pairings that
were made with it, and remove it from this machine.`,
	}
	local := cmd.Flags().Bool("local", false, "only remove the token from this machine, as when its host is gone")
	return newLoginFamilyCommand(cmd, func(ctx context.Context, target server.Target) (err error) {
		target.Password, err = storedToken(target)
		if err != nil {
			return err
		}
		if *local {
			return logins().Forget(target.URLs)
		}
		// A token that the host refuses has ended already.
		if err := revokeOwnToken(ctx, target); err != nil && !turn.HasStatus(err, http.StatusUnauthorized) {
			return fmt.Errorf("%w. The token is still valid, and still stored; --local only removes it", err)
		}
		if err := logins().Forget(target.URLs); err != nil {
			return err
		}
		cmd.PrintErrln("Signed out. The token is revoked.")
		return nil
	})
}

func revokeOwnToken(ctx context.Context, target server.Target) error {
	c, err := server.Connect(ctx, target)
	if err != nil {
		return err
	}
	defer c.Close(ctx)
	me, err := c.Me(ctx)
	if err != nil {
		return err
	}
	return c.RevokeToken(ctx, me.Name, token.ID(target.Password))
}

func newTokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "token",
		Short:   "Print the token that troupe login has kept",
		Example: "  OPENCODE_PASSWORD=$(troupe token --server $URL) opencode --server $URL",
	}
	return newLoginFamilyCommand(cmd, func(_ context.Context, target server.Target) error {
		secret, err := storedToken(target)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), secret)
		return err
	})
}
