package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/cmd/troupe/internal/report"
	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/ops/backup"
)

func newBackupCommand() *cobra.Command {
	var f sessionFlags
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save all sessions of a host or a cluster, while it serves",
		Long: `Save all sessions of a host or a cluster, while it serves.

The backup holds everything that was acknowledged before it started, but no
password, key or config. FILE is replaced only by a complete backup. A damaged
session is reported, and does not stop the others. The exit code is then 1, and
if the backup lacks anything, the old FILE is kept as FILE.before-damage.

This talks to --server, else to the host of the data folder. With no host
running it opens the folder itself.`,
		Example: "  troupe backup --server http://127.0.0.1:4096 troupe.backup",
		Args:    cobra.ExactArgs(1),
	}
	f.register(cmd)
	f.isJSON = formatFlag(cmd)
	cmd.RunE = f.runWithHost(func(ctx context.Context, inv *invocation, args []string) error {
		meter := report.NewMeter(inv.stderr)
		r, err := inv.Backup(ctx, args[0], meter.Show)
		meter.Clear()
		if err != nil {
			return err
		}
		warnOfDamage(inv.stderr, r)
		err = inv.print(r, fmt.Sprintf("Saved %s to %s.\n", counts(r), term.Clean(args[0])))
		if err != nil || len(r.Damaged) == 0 {
			return err
		}
		return fmt.Errorf("the backup found %s in the host's data: see `troupe repair --help`",
			term.Count(len(r.Damaged), "fault"))
	})
	return cmd
}

func warnOfDamage(stderr io.Writer, r backup.Report) {
	fmt.Fprint(stderr, report.Damage(r.Damaged, "It is NOT in the backup.", "The backup holds a repaired copy."))
}

func newRestoreCommand() *cobra.Command {
	var (
		host    hostFlags
		replace bool
	)
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Restore a backup into a data folder",
		Long: `Restore a backup into a data folder. A damaged backup is refused before the
folder is touched.

Sessions that had work under way come back as unknown, since that work may have
gone on after the backup. Nothing runs until they are prompted or resumed.

For a cluster, restore into one node's folder, and start that node with
--move-in. The other nodes' folders must be empty.`,
		Example: "  troupe restore --data /srv/troupe troupe.backup",
		Args:    cobra.ExactArgs(1),
	}
	host.register(cmd)
	cmd.Flags().BoolVar(&replace, "replace", false, "move the folder's data aside, if it has any")
	isJSON := formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o, err := host.options()
		if err != nil {
			return err
		}
		return withoutHost(cmd, isJSON(), func(ctx context.Context, inv *invocation) error {
			return restore(ctx, inv, args[0], o.DataDir, replace)
		})
	}
	return cmd
}

// withoutHost calls do with no connection to a host.
func withoutHost(cmd *cobra.Command, json bool, do func(context.Context, *invocation) error) error {
	stop, _, release := signalContexts(cmd.Context())
	defer release()
	return do(stop, &invocation{stdout: cmd.OutOrStdout(), stderr: cmd.ErrOrStderr(), json: json})
}

func restore(ctx context.Context, inv *invocation, file, dir string, replace bool) error {
	meter := report.NewMeter(inv.stderr)
	r, err := backup.Restore(ctx, file, dir, replace, meter.Show)
	meter.Clear()
	switch {
	case errors.Is(err, backup.ErrOccupied):
		return fmt.Errorf("%w: choose another with --data, or give --replace to move that data aside", err)
	case err != nil:
		return err
	}
	warnOfDamage(inv.stderr, r.Report)
	locked, err := lockedIn(dir)
	if err != nil {
		locked = fmt.Sprintf("The stored secrets were not checked, so run `troupe seal check`: %v\n", err)
	}
	fmt.Fprint(inv.stderr, locked)
	text := fmt.Sprintf("Restored %s into %s.\n", contents(r.Report), dir)
	if r.UnderWay > 0 {
		text += fmt.Sprintf("%s had work under way. To go on, send a prompt or run `troupe session resume`.\n",
			term.Count(r.UnderWay, "session"))
	}
	if r.Replaced != "" {
		text += fmt.Sprintf("The earlier data is in %s. Remove it when you no longer need it.\n", r.Replaced)
	}
	return inv.print(r, term.Clean(text))
}

func counts(r backup.Report) string {
	sessions := term.Count(r.Sessions, "session")
	if r.Workspaces == 0 {
		return sessions
	}
	return sessions + " and " + term.Count(r.Workspaces, "workspace")
}

func contents(r backup.Report) string {
	return fmt.Sprintf("%s as of %s", counts(r), r.Began.Time().UTC().Format(time.RFC3339))
}

func newVerifyCommand() *cobra.Command {
	var f sessionFlags
	cmd := &cobra.Command{
		Use:   "verify [FILE]",
		Short: "Check every session for damage, or check a backup",
		Long: `Replay every session against its state cache and its indexes, and name each
one that is damaged. In a cluster, also compare the voters' replicas. It changes
no session, and exits 1 if it finds damage or cannot compare a replica. With
--nats there are no voters, and it says that it has compared none.

This talks to --server, else to the host of the data folder. With no host
running it opens the folder itself. With FILE, it checks that a backup is whole.`,
		Args: cobra.MaximumNArgs(1),
	}
	f.register(cmd)
	f.isJSON = formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return f.withHost(cmd, connectPassively, verifyHost)
		}
		return withoutHost(cmd, f.isJSON(), func(ctx context.Context, inv *invocation) error {
			meter := report.NewMeter(inv.stderr)
			r, err := backup.Check(ctx, args[0], meter.Show)
			meter.Clear()
			if err != nil {
				return err
			}
			warnOfDamage(inv.stderr, r)
			return inv.print(r, fmt.Sprintf("The backup is whole, and has %s.\n", contents(r)))
		})
	}
	return cmd
}

func verifyHost(ctx context.Context, inv *invocation) error {
	meter := report.NewMeter(inv.stderr)
	r, err := inv.Verify(ctx, meter.Show)
	meter.Clear()
	if err != nil {
		return err
	}
	if r.ReplicasSkipped {
		fmt.Fprintln(inv.stderr, "The log's replicas were not compared, since an existing NATS cluster (--nats) keeps them.")
	}
	faults := len(r.Damaged) + len(r.Replicas)
	if faults == 0 {
		return inv.print(r, fmt.Sprintf("Verified %s, and found no damage.\n", counts(r)))
	}
	var text strings.Builder
	text.WriteString(report.Damage(r.Damaged,
		"Repair the folder, or restore an earlier backup.", "To fix that, make a backup and restore it."))
	for _, fault := range r.Replicas {
		fmt.Fprintln(&text, term.Clean(fault))
	}
	return errors.Join(inv.print(r, text.String()), fmt.Errorf("found %s", term.Count(faults, "fault")))
}
