package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/cmd/troupe/internal/report"
	"github.com/troupe/troupe/cmd/troupe/internal/turn"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/base/backoff"
	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/server"
)

// batchPoll spaces the looks at a batch's progress.
var batchPoll = backoff.Policy{Min: 25 * time.Millisecond, Max: time.Second}

// batchView shows one batch: its progress on stderr, and its table on stdout.
type batchView struct {
	cmd  *cobra.Command
	ref  session.BatchRef
	json bool
	// only, if set, has the ids of the tasks to show, in order. The batch may also
	// have those of rows that have left its file.
	only        []string
	waitCommand string
}

func (f *sessionFlags) batchView(cmd *cobra.Command, ref session.BatchRef) *batchView {
	flags := f.hostArguments()
	if ref.User != "" {
		flags = append(flags, "--user", ref.User)
	}
	return &batchView{cmd: cmd, ref: ref, json: f.isJSON(), waitCommand: turn.Command("batch wait", flags, ref.ID)}
}

func hasWork(b session.Batch) bool { return b.State == session.BatchRunning || b.Running > 0 }

// follow shows the batch until it has no more work, and fails unless all its tasks have succeeded.
func (v *batchView) follow(ctx context.Context, c *server.Connection) error {
	v.cmd.PrintErrln("Batch", term.Clean(v.ref.ID))
	b, err := v.await(ctx, c.Client)
	switch {
	case ctx.Err() != nil && c.Own != nil:
		return fmt.Errorf("%w\nThe queue is kept, but its host was this command's, so it pauses. "+
			"It goes on with `troupe serve`, or with `%s`", context.Cause(ctx), v.waitCommand)
	case ctx.Err() != nil:
		return fmt.Errorf("%w\nThe batch goes on in the host. Pick it up with `%s`, or stop it with `troupe batch cancel`",
			context.Cause(ctx), v.waitCommand)
	case turn.HasStatus(err, http.StatusNotFound):
		return err
	case err != nil:
		return fmt.Errorf("%w\nThe batch may go on. Pick it up with `%s`", err, v.waitCommand)
	}
	b, err = v.print(ctx, c.Client, b)
	left := term.Count(b.Total-b.Succeeded, "task")
	switch {
	case err != nil || b.Succeeded == b.Total:
		return err
	case b.State == session.BatchStopped:
		return fmt.Errorf("the batch has stopped with %s left. %s", left, b.Reason)
	}
	return fmt.Errorf("%s did not succeed. To go on with those, run the file again with --retry", left)
}

// await shows the batch's progress until it has no more work. A terminal gets one line that is
// drawn again and again, and anything else gets a line whenever a task starts or ends.
func (v *batchView) await(ctx context.Context, c *client.Client) (session.Batch, error) {
	stderr := v.cmd.ErrOrStderr()
	redraw := term.Is(stderr)
	if redraw {
		defer fmt.Fprint(stderr, eraseLine)
	}
	var shown session.Batch
	for n := 1; ; n++ {
		b, err := c.Batch(ctx, v.ref)
		if err != nil || !hasWork(b) {
			return b, err
		}
		shown.Spent = b.Spent
		if redraw {
			fmt.Fprint(stderr, eraseLine+report.Progress(b))
		} else if b != shown {
			fmt.Fprintln(stderr, report.Progress(b))
		}
		shown = b
		if !await.Sleep(ctx, batchPoll.Delay(n)) {
			return b, context.Cause(ctx)
		}
	}
}

const eraseLine = "\r\x1b[K"

// print writes the table of the batch's tasks. It returns the batch with the counts of those that it has shown.
func (v *batchView) print(ctx context.Context, c *client.Client, b session.Batch) (session.Batch, error) {
	tasks, err := tasksOf(ctx, c, v.ref)
	if err != nil {
		return b, err
	}
	if v.only != nil {
		tasks = pick(tasks, v.only)
		b = recount(b, tasks)
		b.Total = len(v.only) // One that someone has deleted meanwhile has not succeeded.
	}
	stdout := v.cmd.OutOrStdout()
	if v.json {
		return b, report.JSON(stdout, struct {
			session.Batch
			Tasks []session.Task `json:"tasks"`
		}{b, tasks})
	}
	_, err = io.WriteString(stdout, report.Tasks(tasks, term.StyleFor(stdout))+"\n"+report.Progress(b)+".\n")
	return b, err
}

// pick returns the tasks that have one of ids, in the order of those.
func pick(tasks []session.Task, ids []string) []session.Task {
	byID := make(map[string]session.Task, len(tasks))
	for _, t := range tasks {
		byID[t.ID] = t
	}
	picked := make([]session.Task, 0, len(ids))
	for _, id := range ids {
		if t, found := byID[id]; found {
			picked = append(picked, t)
		}
	}
	return picked
}

func recount(b session.Batch, tasks []session.Task) session.Batch {
	counts := map[string]int{}
	for _, t := range tasks {
		counts[report.TaskStanding(t)]++
	}
	b.Queued = counts[string(session.TaskQueued)]
	b.Succeeded = counts[string(session.Succeeded)]
	b.Failed = counts[string(session.Failed)]
	b.Interrupted = counts[string(session.Interrupted)]
	b.Running = len(tasks) - b.Queued - b.Succeeded - b.Failed - b.Interrupted
	return b
}

// detach prints the id of a batch that nobody is to follow.
func (v *batchView) detach(c *server.Connection, b session.Batch) error {
	if hasWork(b) {
		noteDetached(v.cmd, c, "batch", v.waitCommand)
	} else {
		v.cmd.PrintErrf("The batch has nothing to start. `%s` shows its result.\n", v.waitCommand)
	}
	if v.json {
		return report.JSON(v.cmd.OutOrStdout(), struct {
			session.Batch
			Host bool `json:"host"`
		}{b, c.Own == nil})
	}
	_, err := fmt.Fprintln(v.cmd.OutOrStdout(), term.Clean(b.ID))
	return err
}
