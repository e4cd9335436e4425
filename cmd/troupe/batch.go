package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/cmd/troupe/internal/taskfile"
	"github.com/troupe/troupe/cmd/troupe/internal/turn"
	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/server"
)

// maxNameInID is how much of its file's name a batch's id shows.
const maxNameInID = 40

type batchFlags struct {
	sessionFlags
	id, cost, model string
	parallel        uint16
	detach, retry   bool
}

func newBatchCommand() *cobra.Command {
	var f batchFlags
	cmd := &cobra.Command{
		Use:   "batch [flags] FILE",
		Short: "Run many tasks from a file of JSON Lines or CSV",
		Long: `Run many tasks from a file of JSON Lines or CSV, or from stdin with "-".

Each row is a task. Its columns are named as the flags of run:

  ` + strings.Join(taskfile.Options, ", ") + `

The flags of those names give the defaults, except that --id and --cost are the
whole batch's. A relative path in the file starts at the file's folder.

The queue is in the host, so Ctrl-C leaves it running. Run the same command again
to go on with what is left. It exits 0 if every task has succeeded.`,
		Example: `  troupe batch tasks.csv --repo . --push 'fix/{id}' --cost 50 --parallel 8
  troupe batch tasks.jsonl --detach
  troupe batch list`,
		Args: cobra.ExactArgs(1),
		RunE: f.run,
	}
	f.register(cmd)
	f.isJSON = formatFlag(cmd)
	addTaskFlags(cmd)
	modelFlag(cmd, &f.model, "the model, as `provider/name`")
	flags := cmd.Flags()
	flags.StringVar(&f.id, "id", "", "the batch's `name` (default: one made from the file's path and --repo)")
	flags.StringVar(&f.cost, "cost", "", "stop once all tasks together have spent this many US `dollars`")
	flags.Uint16VarP(&f.parallel, "parallel", "j", 0, "run this `number` of tasks at once (default: 4, or as the batch was last run)")
	flags.BoolVar(&f.detach, "detach", false, "leave the batch to the host, and print its id")
	flags.BoolVar(&f.retry, "retry", false, "also go on with the tasks that have failed")
	flags.String("task-cost", "", "stop a task once it has spent this many US `dollars`")
	flags.String("prompt", "", "the `text` for the rows that have none")
	flags.String("agent", "", "the `name` of the agent, such as plan")
	flags.String("command", "", "run the slash command of this `name`, with each prompt as its arguments")
	flags.String("dir", "", "the `directory` of the tasks with no repository (default: the current one)")
	flags.StringArrayP("file", "f", nil, "attach this `file`; may be repeated")
	flags.Bool("auto", false, "approve each permission that a rule asks about")
	cmd.MarkFlagsMutuallyExclusive("repo", "dir")
	cmd.AddCommand(newBatchAdminCommands(&f.sessionFlags)...)
	return cmd
}

func (f *batchFlags) run(cmd *cobra.Command, args []string) error {
	stop, force, release := signalContexts(cmd.Context())
	defer release()
	batch, rows, err := f.read(cmd, args[0])
	if err != nil {
		return err
	}
	target, err := f.target(cmd)
	if err != nil {
		return err
	}
	target.Host.Model = f.model
	view := f.batchView(cmd, session.BatchRef{ID: batch.ID})
	for _, row := range rows {
		view.only = append(view.only, row.Task.ID)
	}
	if !f.detach {
		sent, err := sendIfPaused(force, stop, target, batch, rows)
		if err != nil {
			return err
		}
		return withWorker(force, stop, cmd, target, func(c *server.Connection) error {
			if !sent {
				if _, err := startBatch(stop, c, batch, rows); err != nil {
					return err
				}
			}
			return view.follow(stop, c)
		})
	}
	c, err := connectToQueue(stop, target)
	if err != nil {
		return err
	}
	started, err := startBatch(stop, c, batch, rows)
	if err == nil {
		err = view.detach(c, started)
	}
	return errors.Join(explainRefusal(err), c.Close(force))
}

// sendIfPaused sends a batch whose queue only waits for a host, and reports whether it has. A host
// that was opened first would start the rows as they were before the file or the flags changed.
func sendIfPaused(force, stop context.Context, target server.Target, b session.NewBatch, rows []taskfile.Row) (sent bool, err error) {
	c, err := connectPassively(stop, target)
	if errors.Is(err, server.ErrNoData) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, c.Close(force)) }()
	if c.Own == nil {
		return false, nil
	}
	earlier, err := c.Batch(stop, session.BatchRef{ID: b.ID})
	if turn.HasStatus(err, http.StatusNotFound) {
		return false, nil
	}
	if err != nil || earlier.State != session.BatchRunning {
		return false, err
	}
	_, err = startBatch(stop, c, b, rows)
	return true, err
}

// read returns the batch that the flags and a file describe, with the file's rows.
func (f *batchFlags) read(cmd *cobra.Command, path string) (b session.NewBatch, rows []taskfile.Row, err error) {
	b = session.NewBatch{ID: f.id, Parallel: int(f.parallel), RetryFailed: f.retry, DropOthers: true}
	changed := cmd.Flags().Changed
	switch {
	case changed("id") && strings.TrimSpace(f.id) == "":
		return b, nil, usagef("--id is empty")
	case changed("parallel") && f.parallel == 0:
		return b, nil, usagef("--parallel must be at least 1")
	case changed("cost"):
		cost, err := taskfile.ParseCost(f.cost)
		if err != nil {
			return b, nil, usagef("--cost: %w", err)
		}
		b.Budget = &session.Budget{Cost: cost}
	}
	defaults, err := taskFromFlags(cmd,
		"prompt", "repo", "ref", "setup", "push", "task-cost", "timeout", "schema", "model", "agent", "command", "dir", "file", "auto")
	if err != nil {
		return b, nil, err
	}
	source, err := readBatchSource(cmd, path)
	if err != nil {
		return b, nil, err
	}
	parser := taskfile.Parser{Dir: source.dir}
	rows, err = parser.Read(source.data, defaults)
	if mistakes, ok := errors.AsType[taskfile.Mistakes](err); ok {
		return b, nil, fmt.Errorf("nothing was started, because %s has %s:\n%w", path, term.Count(len(mistakes), "mistake"), err)
	}
	if err != nil {
		return b, nil, fmt.Errorf("%s: %w", path, err)
	}
	b.ID = cmp.Or(b.ID, source.name+"-"+taskfile.Digest(source.identity, taskfile.WithoutLogin(defaults.Repository)))
	for _, row := range rows {
		b.Tasks = append(b.Tasks, row.Task)
	}
	hoistDefaults(&b)
	return b, rows, nil
}

// batchSource is a file of tasks.
type batchSource struct {
	data []byte
	// dir is where its relative paths start.
	dir string
	// name is for people, and identity stays the same when it is read again.
	name, identity string
}

var notInID = regexp.MustCompile(`^\W+|[^\w.-]+`)

func readBatchSource(cmd *cobra.Command, path string) (s batchSource, err error) {
	if path == "-" {
		s.data, err = taskfile.ReadAll(cmd.InOrStdin(), "stdin")
	} else {
		s.data, err = taskfile.ReadFile(path)
	}
	if err != nil {
		return s, err
	}
	if info, err := os.Stat(path); path == "-" || err != nil || !info.Mode().IsRegular() || strings.HasPrefix(path, "/dev/") {
		// A pipe has no path of its own, so only the same text is the same batch.
		s.name = "stdin"
		s.identity = string(s.data)
		s.dir, err = os.Getwd()
		return s, err
	}
	path, err = filepath.Abs(path)
	if err != nil {
		return s, err
	}
	s.dir = filepath.Dir(path)
	s.identity, err = filepath.EvalSymlinks(path)
	name := notInID.ReplaceAllString(filepath.Base(s.identity), "")
	s.name = cmp.Or(name[:min(len(name), maxNameInID)], "batch")
	return s, err
}

// hoistDefaults sends a schema or attachments only once if all tasks have the same.
func hoistDefaults(b *session.NewBatch) {
	first := b.Tasks[0]
	sameSchema := !slices.ContainsFunc(b.Tasks, func(t session.NewTask) bool { return !bytes.Equal(t.Schema, first.Schema) })
	sameFiles := !slices.ContainsFunc(b.Tasks, func(t session.NewTask) bool { return !slices.Equal(t.Files, first.Files) })
	for i := range b.Tasks {
		if sameSchema {
			b.Defaults.Schema = first.Schema
			b.Tasks[i].Schema = nil
		}
		if sameFiles {
			b.Defaults.Files = first.Files
			b.Tasks[i].Files = nil
		}
	}
}

// taskNumber is how the host names a task of a batch in a refusal.
var taskNumber = regexp.MustCompile(`\btask (\d+) \(`)

func startBatch(ctx context.Context, c *server.Connection, b session.NewBatch, rows []taskfile.Row) (session.Batch, error) {
	needsDefault := slices.ContainsFunc(b.Tasks, func(t session.NewTask) bool { return t.Model == "" })
	if c.Own != nil && needsDefault {
		// Check for a model now, so that a batch without one does not fail row by row.
		if _, err := c.Own.Host.DefaultModel(); err != nil {
			return session.Batch{}, err
		}
	}
	started, err := c.StartBatch(ctx, b)
	if err == nil || !taskNumber.MatchString(err.Error()) {
		return started, err
	}
	return started, errors.New(taskNumber.ReplaceAllStringFunc(err.Error(), func(name string) string {
		n, _ := strconv.Atoi(taskNumber.FindStringSubmatch(name)[1])
		if n < 1 || n > len(rows) {
			return name
		}
		return fmt.Sprintf("line %d (", rows[n-1].Line)
	}))
}
