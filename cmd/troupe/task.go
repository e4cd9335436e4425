package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/cmd/troupe/internal/report"
)

func newTaskCommand() *cobra.Command {
	var f sessionFlags
	cmd := &cobra.Command{
		Use:   "task",
		Short: "List, cancel or delete the tasks that run has started",
		Long: `List, cancel or delete the tasks that run has started.

"troupe session wait" shows one, and "troupe batch show" those of a batch.`,
	}
	f.register(cmd)
	f.isJSON = formatFlag(cmd)
	cmd.AddCommand(&cobra.Command{
		Use:   "list",
		Short: "List the tasks that are in no batch, oldest first",
		Args:  cobra.NoArgs,
		RunE: f.runWithHost(func(ctx context.Context, inv *invocation, _ []string) error {
			tasks, err := tasksOf(ctx, inv.Client, session.BatchRef{})
			if err != nil {
				return err
			}
			if len(tasks) == 0 {
				fmt.Fprintln(inv.stderr, "No tasks.")
			}
			return inv.print(tasks, report.Tasks(tasks, inv.style))
		}),
	}, &cobra.Command{
		Use:   "cancel TASK|SESSION",
		Short: "Stop a task, and wait until it has stopped",
		Args:  sessionArg(0),
		RunE:  f.runWithTask(cancelTask),
	}, &cobra.Command{
		Use:   "delete TASK|SESSION",
		Short: "Stop a task, erase it with its session and its workspace, and free its id",
		Args:  sessionArg(0),
		RunE: f.runWithTask(func(ctx context.Context, inv *invocation, t session.Task) error {
			if err := inv.DeleteTask(ctx, t.TaskRef); err != nil {
				return err
			}
			return inv.print(t.TaskRef, "Deleted.\n")
		}),
	})
	return cmd
}

// runWithTask returns a RunE that calls do with the task which its argument names.
func (f *sessionFlags) runWithTask(do func(context.Context, *invocation, session.Task) error) func(*cobra.Command, []string) error {
	return f.runWithHost(func(ctx context.Context, inv *invocation, args []string) error {
		found, err := findWork(ctx, inv.Client, args[0])
		if err != nil {
			return err
		}
		if found.task != nil {
			return do(ctx, inv, *found.task)
		}
		task, err := inv.TaskOf(ctx, found.session)
		if err != nil {
			return err
		}
		return do(ctx, inv, task)
	})
}

func cancelTask(ctx context.Context, inv *invocation, t session.Task) error {
	t, err := inv.CancelTask(ctx, t.TaskRef)
	if err == nil && inv.Own == nil {
		t, err = inv.WaitTask(ctx, t.TaskRef)
	}
	if err != nil {
		return err
	}
	if t.State != session.TaskEnded {
		defer inv.noteNoHost("the next one ends the task.")
	}
	return inv.print(t, report.Tasks([]session.Task{t}, inv.style))
}

// tasksOf returns the tasks of a batch, or those of no batch if its ID is empty.
func tasksOf(ctx context.Context, c *client.Client, batch session.BatchRef) ([]session.Task, error) {
	tasks := []session.Task{}
	for t, err := range c.Tasks(ctx, batch) {
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, t)
	}
	return tasks, nil
}
