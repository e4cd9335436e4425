package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/cmd/troupe/internal/report"
	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/secret"
	"github.com/troupe/troupe/internal/secret/vault"
	"github.com/troupe/troupe/persistence"
)

func newSealCommand() *cobra.Command {
	var f sessionFlags
	cmd := &cobra.Command{
		Use:   "seal",
		Short: "Check or rotate the key that encrypts stored secrets",
		Long: `Check or rotate the key that encrypts stored secrets. No backup has it.

A single node keeps it in seal.key in its data folder, unless TROUPE_SEAL_KEY is
set. The nodes of a cluster have it in TROUPE_SEAL_KEY, or else derive it from
TROUPE_CLUSTER_SECRET.`,
	}
	f.register(cmd)
	f.isJSON = formatFlag(cmd)
	cmd.AddCommand(&cobra.Command{
		Use:               "check",
		Short:             "List the secrets that the key does not open, and exit 1 if there are any",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              f.runWithHost(checkSeal),
	}, &cobra.Command{
		Use:   "rotate",
		Short: "Encrypt all stored secrets with a new key",
		Long: `Encrypt all stored secrets with a new key, while the host runs. If it is cut
short, nothing is lost: run it again.

A key in seal.key is replaced by a new one. If the key is in the environment,
first restart each node with the new one in TROUPE_SEAL_KEY, and with the one
that was there in TROUPE_OLD_SEAL_KEY.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              f.runWithHost(rotateSeal),
	})
	return cmd
}

func checkSeal(ctx context.Context, inv *invocation, _ []string) error {
	seal, err := inv.Seal(ctx)
	if err != nil {
		return err
	}
	if trouble := report.SealTrouble(seal); trouble != "" {
		return errors.Join(inv.print(seal, trouble), errors.New("a key is missing"))
	}
	return inv.print(seal, report.SealWorks(seal)+".\n")
}

func rotateSeal(ctx context.Context, inv *invocation, _ []string) error {
	seal, err := inv.RotateSeal(ctx)
	if err != nil {
		return err
	}
	text := fmt.Sprintf("Every secret that could be opened is now sealed with the key %s. ", seal.Key)
	switch {
	case seal.InFile:
		text += "Keep a new copy of " + secret.KeyFile + ", apart from your backups. It opens the earlier backups too.\n"
	case seal.Previous != "":
		text += "The nodes no longer need " + seal.Previous + ", but the backups from before now do.\n"
	default:
		text += fmt.Sprintf("That was in use already: for a new one, restart each node with it in %s, and with this one in %s.\n",
			secret.KeyVariable, secret.OldKeyVariable)
	}
	return inv.print(seal, term.Clean(text)+report.SealTrouble(seal))
}

// lockedIn says which secrets in a data folder, which no host has open, must be entered again.
func lockedIn(dir string) (trouble string, err error) {
	keys, err := secret.KeysOf(dir, os.Getenv)
	if err != nil {
		return "", err
	}
	if shared := os.Getenv("TROUPE_CLUSTER_SECRET"); shared != "" && len(keys.Given) == 0 {
		keys = keys.InCluster(shared) // The folder is likely to move into that cluster.
	}
	journal, err := persistence.Open(dir, persistence.Options{})
	if err != nil {
		return "", err
	}
	locked, err := vault.LockedIn(journal, keys)
	var seal client.Seal
	for _, l := range locked {
		seal.Locked = append(seal.Locked, client.Secret{User: l.User, Kind: string(l.Kind), Name: l.Name})
	}
	return report.SealTrouble(seal), errors.Join(err, journal.Close())
}
