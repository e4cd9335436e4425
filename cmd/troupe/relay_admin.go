package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/relay"
)

// An adminFunc manages a relay's users. It returns its output in both formats.
type adminFunc func(admin relay.Admin, args []string) (value any, text string, err error)

// adminCommand makes cmd run do, and print its result in the chosen format.
func (f *relayFolder) adminCommand(cmd *cobra.Command, do adminFunc) *cobra.Command {
	isJSON := formatFlag(cmd)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		dir, err := f.path()
		if err != nil {
			return err
		}
		value, text, err := do(relay.Admin{DataDir: dir}, args)
		if err != nil {
			return err
		}
		if isJSON() {
			return json.NewEncoder(cmd.OutOrStdout()).Encode(value)
		}
		_, err = io.WriteString(cmd.OutOrStdout(), text)
		return err
	}
	return cmd
}

func newIssueCommand(f *relayFolder) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "issue USER",
		Short: "Print a new token for a user, creating the user if needed",
		Long: `Print a new token for a user, creating the user if needed. The relay keeps only
the token's hash, so it cannot be shown again. Give each device its own token.`,
		Args: cobra.ExactArgs(1),
	}
	label := cmd.Flags().String("label", "", "a `word` that identifies the token, such as phone")
	lifetime := expiresFlag(cmd)
	return f.adminCommand(cmd, func(admin relay.Admin, args []string) (any, string, error) {
		var expires time.Time
		if *lifetime > 0 {
			expires = time.Now().Add(*lifetime)
		}
		t, secret, err := admin.Issue(args[0], *label, expires)
		if err == nil && !t.Expires.Equal(expires) {
			err = fmt.Errorf("the running relay is too old for --expires: revoke %s, and restart the relay", t.ID)
		}
		return struct {
			relay.Token
			Secret string `json:"token"`
		}{t, secret}, secret + "\n", err
	})
}

func newRevokeCommand(f *relayFolder) *cobra.Command {
	return f.adminCommand(&cobra.Command{
		Use:   "revoke ID",
		Short: "Revoke a token, and close its connections",
		Long: `Revoke a token, and close its connections.
Give the id that "troupe relay users" shows, or the token itself.`,
		Args: cobra.ExactArgs(1),
	}, func(admin relay.Admin, args []string) (any, string, error) {
		t, err := admin.Revoke(args[0])
		return t, fmt.Sprintf("Revoked %s of %s.\n", t.ID, t.User), err
	})
}

func newOrgsCommand(f *relayFolder) *cobra.Command {
	return f.adminCommand(&cobra.Command{
		Use:   "orgs USER [UUID...]",
		Short: "Set the organizations that a user is in",
		Long: `Set the organizations that a user is in, replacing the current ones. The first
is the user's account: a session that names no organization is given that one.`,
		Args: cobra.MinimumNArgs(1),
	}, func(admin relay.Admin, args []string) (any, string, error) {
		user := relay.User{Name: args[0], Orgs: args[1:]}
		return user, membership(user), admin.SetOrgs(user.Name, user.Orgs)
	})
}

func membership(u relay.User) string {
	return fmt.Sprintf("%s is in %s\n", u.Name, cmp.Or(strings.Join(u.Orgs, ", "), "no organization"))
}

func newUsersCommand(f *relayFolder) *cobra.Command {
	return f.adminCommand(&cobra.Command{
		Use:   "users",
		Short: "List the users, with their organizations and their tokens' ids",
		Args:  cobra.NoArgs,
	}, func(admin relay.Admin, _ []string) (any, string, error) {
		users, tokens, err := admin.List()
		type entry struct {
			relay.User
			Tokens []relay.Token `json:"tokens"`
		}
		entries := []entry{}
		var text strings.Builder
		for _, u := range users {
			e := entry{u, []relay.Token{}}
			text.WriteString(membership(u))
			for _, t := range tokens {
				if t.User == u.Name {
					e.Tokens = append(e.Tokens, t)
					fmt.Fprintln(&text, " ", describeRelayToken(t))
				}
			}
			entries = append(entries, e)
		}
		return entries, cmp.Or(text.String(), "There are no users. Run \"troupe relay issue USER\".\n"), err
	})
}

func describeRelayToken(t relay.Token) string {
	line := strings.TrimSpace(t.ID + "  " + t.Issued.Format(time.DateOnly) + "  " + t.Label)
	if !t.Expires.IsZero() {
		line += "  (until " + t.Expires.Format(time.DateTime) + " UTC)"
	}
	return line
}
