package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/cmd/troupe/internal/report"
	"github.com/troupe/troupe/internal/server"
)

func newBatchAdminCommands(f *sessionFlags) []*cobra.Command {
	// withBatch returns a command that calls do with the view of the batch which its argument names.
	withBatch := func(name, short string, do func(context.Context, *invocation, *batchView) error) *cobra.Command {
		return batchCommand(name, short, func(cmd *cobra.Command, ref session.BatchRef) error {
			return f.withHost(cmd, connectPassively, func(ctx context.Context, inv *invocation) error {
				return do(ctx, inv, f.batchView(cmd, ref))
			})
		})
	}
	return []*cobra.Command{
		{Use: "list", Short: "List the batches, oldest first", Args: cobra.NoArgs, RunE: f.runWithHost(listBatches)},
		withBatch("show", "Show a batch's tasks as they stand", showBatch),
		newBatchWaitCommand(f),
		withBatch("cancel", "Stop a batch's tasks, and start no more until it is run again", cancelBatch),
		withBatch("delete", "Cancel a batch, and erase it with its tasks, sessions and workspaces", deleteBatch),
	}
}

// batchCommand returns a command whose argument names a batch.
func batchCommand(name, short string, run func(*cobra.Command, session.BatchRef) error) *cobra.Command {
	var user string
	cmd := &cobra.Command{
		Use:   name + " BATCH",
		Short: short,
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return run(cmd, session.BatchRef{ID: args[0], User: user})
		},
	}
	cmd.Flags().StringVar(&user, "user", "", "the `name` of the user whose batch it is, if not yours")
	return cmd
}

func newBatchWaitCommand(f *sessionFlags) *cobra.Command {
	const short = "Follow a batch to its end, with the output and the exit code of batch"
	return batchCommand("wait", short, func(cmd *cobra.Command, ref session.BatchRef) error {
		return f.await(cmd,
			func(ctx context.Context, c *client.Client) (over bool, err error) {
				b, err := c.Batch(ctx, ref)
				return !hasWork(b), err
			},
			func(_, stop context.Context, c *server.Connection) error {
				return f.batchView(cmd, ref).follow(stop, c)
			})
	})
}

func listBatches(ctx context.Context, inv *invocation, _ []string) error {
	batches, err := inv.Batches(ctx)
	if err != nil {
		return err
	}
	if len(batches) == 0 {
		fmt.Fprintln(inv.stderr, "No batches.")
	}
	if slices.ContainsFunc(batches, hasWork) {
		defer inv.noteNoHost("no task is at work.")
	}
	return inv.print(append([]session.Batch{}, batches...), report.Batches(batches, inv.style))
}

func showBatch(ctx context.Context, inv *invocation, v *batchView) error {
	b, err := inv.Batch(ctx, v.ref)
	if err != nil {
		return err
	}
	if hasWork(b) {
		defer inv.noteNoHost("no task is at work.")
	}
	_, err = v.print(ctx, inv.Client, b)
	return err
}

func cancelBatch(ctx context.Context, inv *invocation, v *batchView) error {
	b, err := inv.CancelBatch(ctx, v.ref)
	if err == nil && inv.Own == nil {
		b, err = v.await(ctx, inv.Client)
	}
	if err != nil {
		return err
	}
	if hasWork(b) {
		defer inv.noteNoHost("the next one ends the tasks that had started.")
	}
	_, err = v.print(ctx, inv.Client, b)
	return err
}

func deleteBatch(ctx context.Context, inv *invocation, v *batchView) error {
	if err := inv.DeleteBatch(ctx, v.ref); err != nil {
		return err
	}
	defer inv.noteNoHost("the next one erases its sessions and workspaces.")
	return inv.print(map[string]string{"id": v.ref.ID}, "Deleted.\n")
}
