package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/cmd/troupe/internal/report"
	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/base/text"
	"github.com/troupe/troupe/internal/secret/vault"
)

// secretKinds has what each kind of secret is named by, and what its prompt asks for.
var secretKinds = map[vault.Kind]struct{ name, prompt string }{
	vault.Key:      {"its provider", "API key: "},
	vault.Git:      {"its host or URL", "Token or password: "},
	vault.Author:   {"", "Name <email>: "},
	vault.Variable: {"its name", "Value: "},
}

var completeKinds = cobra.FixedCompletions([]cobra.Completion{"key", "git", "author", "variable"}, cobra.ShellCompDirectiveNoFileComp)

func newSecretCommand() *cobra.Command {
	var f sessionFlags
	cmd := &cobra.Command{
		Use:   "secret",
		Short: "Store your provider keys, git credentials, git author and variables",
		Long: `Store your provider keys, git credentials, git author and variables.

They are encrypted, reach only your own work, and are never shown again. These
commands talk to --server, else to the host of the data folder.`,
	}
	f.register(cmd)
	f.isJSON = formatFlag(cmd)
	cmd.AddCommand(newSecretSetCommand(&f), newSecretListCommand(&f), newSecretRemoveCommand(&f))
	return cmd
}

// secretArgs checks for a kind and its name. Its errors repeat neither, since one may be a value.
func secretArgs(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return errors.New("give the kind of secret: key, git, author or variable")
	}
	kind, known := secretKinds[vault.Kind(args[0])]
	wanted := 1
	if kind.name != "" {
		wanted++
	}
	switch {
	case !known:
		return errors.New("the kind of secret is key, git, author or variable")
	case len(args) < wanted:
		return fmt.Errorf("after %s, give %s", args[0], kind.name)
	case len(args) > wanted || strings.Contains(args[wanted-1], "="):
		return errors.New("a value is never an argument, where others could see it: type it at the prompt, pipe it in, or give --file")
	}
	return nil
}

func newSecretSetCommand(f *sessionFlags) *cobra.Command {
	var (
		n    client.NewSecret
		file string
	)
	cmd := &cobra.Command{
		Use:   "set key PROVIDER | git HOST-OR-URL | author | variable NAME",
		Short: "Store a secret, or replace it",
		Long: `Store a secret, or replace it. Its value comes from --file, from a pipe, or from
a prompt that does not show it. Line breaks at its end are dropped.`,
		Example: `  troupe secret set key anthropic
  gh auth token | troupe secret set git github.com
  echo 'Ada Lovelace <ada@example.com>' | troupe secret set author
  troupe secret set variable DEPLOY_KEY --file deploy.pem`,
		Args:              secretArgs,
		ValidArgsFunction: completeKinds,
	}
	cmd.Flags().StringVar(&file, "file", "", "read the value from this `file`")
	cmd.Flags().StringVar(&n.Username, "username", "", "the `name` that goes with a git credential, if its server wants one")
	cmd.Flags().StringVar(&n.Label, "label", "", "a `text` to know the secret by")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		n.Kind = args[0]
		n.Name = strings.Join(args[1:], "")
		n.Value, err = readValue(cmd, file, secretKinds[vault.Kind(n.Kind)].prompt)
		if err != nil {
			return err
		}
		return f.withHost(cmd, connectOrCreate, func(ctx context.Context, inv *invocation) error {
			stored, err := inv.SetSecret(ctx, n)
			if err != nil {
				return err
			}
			return inv.print(stored, "Stored your "+report.SecretName(stored)+".\n")
		})
	}
	return cmd
}

// readValue reads a secret from a file, a pipe or a prompt.
func readValue(cmd *cobra.Command, file, prompt string) (string, error) {
	in := cmd.InOrStdin()
	switch {
	case file != "" && file != "-":
		opened, err := os.Open(file)
		if err != nil {
			return "", err
		}
		defer opened.Close()
		in = opened
	case term.Is(in):
		stop, _, release := signalContexts(cmd.Context())
		defer release()
		return term.ReadSecret(stop, in, cmd.ErrOrStderr(), prompt)
	}
	// There is room for CRLF. The host has the exact limit.
	const limit = 2 * vault.MaxValueBytes
	value, err := io.ReadAll(io.LimitReader(text.NewReader(in), limit+1))
	switch {
	case err != nil:
		return "", err
	case len(value) > limit:
		return "", fmt.Errorf("a value has at most %d KiB", vault.MaxValueBytes>>10)
	case !utf8.Valid(value): // JSON would change it on the way.
		return "", errors.New("a value must be text; encode other bytes, as with base64")
	}
	return string(value), nil
}

func newSecretListCommand(f *sessionFlags) *cobra.Command {
	return &cobra.Command{
		Use:               "list",
		Short:             "List your secrets, without their values",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: f.runWithHost(func(ctx context.Context, inv *invocation, _ []string) error {
			list, err := inv.Secrets(ctx)
			if err != nil {
				return err
			}
			if len(list) == 0 {
				fmt.Fprintln(inv.stderr, "You have no secrets. `troupe secret set` stores one.")
			}
			return inv.print(list, report.Secrets(list, inv.style))
		}),
	}
}

func newSecretRemoveCommand(f *sessionFlags) *cobra.Command {
	return &cobra.Command{
		Use:               "remove key PROVIDER | git HOST-OR-URL | author | variable NAME",
		Short:             "Remove a secret, or all your keys for a provider",
		Args:              secretArgs,
		ValidArgsFunction: completeKinds,
		RunE: f.runWithHost(func(ctx context.Context, inv *invocation, args []string) error {
			list, err := inv.Secrets(ctx)
			if err != nil {
				return err
			}
			name := vault.Kind(args[0]).CleanName(strings.Join(args[1:], ""))
			list = slices.DeleteFunc(list, func(s client.Secret) bool { return s.Kind != args[0] || s.Name != name })
			if len(list) == 0 {
				return errors.New("you have no such secret; `troupe secret list` shows yours")
			}
			for _, s := range list {
				if err := inv.RemoveSecret(ctx, s.ID); err != nil {
					return err
				}
			}
			return inv.print(list, "Removed your "+report.SecretName(list[0])+".\n")
		}),
	}
}
