package main

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/cmd/troupe/internal/turn"
	"github.com/troupe/troupe/internal/base/answer"
	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/front/uplink"
	"github.com/troupe/troupe/internal/server"
)

// quietLinger is how long run keeps its own host up for other clients before it
// prints why it has not exited.
const quietLinger = time.Second

type runFlags struct {
	targetFlags
	turn          turn.Options
	model         string
	detach, retry bool
	isJSON        func() bool
	relay         func() (uplink.Options, error)
}

func newRunCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] [PROMPT...]",
		Short: "Send a prompt and show its turn, or run it as a task",
		Long: `Send a prompt and show its turn: the answer on stdout, and tool calls on stderr.

The prompt is the arguments, followed by anything that is piped in. It goes to
--server, else to the host of the data folder, else to a host that is started
for this run.

At a terminal, run asks you about permissions and the model's questions, also
those of subagents. Without one it rejects them, and the turn goes on.
Ctrl-C stops the turn.

With --id, --repo, --cost, --timeout, --schema or --detach the prompt is a task,
which the host carries to its end even if this command is lost. With --session
or --continue it stays a plain turn, and --cost sets the session's budget.`,
		Example: `  troupe run --model ollama/qwen3 "Fix the failing test"
  troupe run --continue "Now add a test for the empty case"
  troupe run --id ci-1234 --repo . --push fix/ci-1234 --cost 5 --timeout 1h "Fix the build"
  troupe run --agent plan "How would you add a cache?"
  troupe run --command review main
  git diff | troupe run "Review this change"
  troupe run --server http://127.0.0.1:4096 --auto --format json "Update the docs"`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              f.run,
	}
	f.register(cmd)
	f.isJSON = formatFlag(cmd)
	modelFlag(cmd, &f.model, "the model, as `provider/name`")
	f.relay = relayFlag(cmd, "stay attached to the relay at this `URL` after the turn")
	flags := cmd.Flags()
	flags.StringVarP(&f.turn.Session, "session", "s", "", "prompt the session with this `id`")
	flags.BoolVarP(&f.turn.Continue, "continue", "c", false, "prompt the latest session in the directory")
	flags.StringVar(&f.turn.Agent, "agent", "", "the `name` of the agent, such as plan")
	flags.StringVar(&f.turn.Command, "command", "",
		"run the slash command of this `name`, with the prompt as its arguments")
	flags.StringVar(&f.turn.Title, "title", "", "the session's `title`")
	flags.StringVar(&f.turn.Directory, "dir", "", "the `directory` to work in (default: the current one)")
	flags.StringArrayVarP(&f.turn.Files, "file", "f", nil, "attach this `file`; may be repeated")
	flags.BoolVar(&f.turn.Auto, "auto", false, "approve each permission that a rule asks about")
	flags.BoolVar(&f.turn.WaitForSubagents, "wait-subagents", false,
		"also wait for background subagents, and for the answers to their results")
	f.registerTask(cmd)
	cmd.MarkFlagsMutuallyExclusive("session", "continue")
	cmd.MarkFlagsMutuallyExclusive("session", "dir")
	cmd.MarkFlagsMutuallyExclusive("relay", "server")
	must(cmd.MarkFlagDirname("dir"))
	must(cmd.RegisterFlagCompletionFunc("session", f.completeSessions))
	return cmd
}

func (f *runFlags) run(cmd *cobra.Command, args []string) error {
	stop, force, release := signalContexts(cmd.Context())
	defer release()
	task, err := isTask(cmd)
	if err != nil {
		return err
	}
	target, err := f.target(cmd)
	if err != nil {
		return err
	}
	target.Host.Model = f.model
	if task {
		return f.runTask(force, stop, cmd, args, target)
	}
	return f.runTurn(force, stop, cmd, args, target)
}

func (f *runFlags) runTurn(force, stop context.Context, cmd *cobra.Command, args []string, target server.Target) error {
	link, err := f.relay()
	if err != nil {
		return err
	}
	o, err := f.turnOptions(stop, cmd, args)
	if err != nil {
		return err
	}
	limits, err := taskFromFlags(cmd, "cost", "timeout", "schema")
	if err != nil {
		return err
	}
	o.Cost = limits.Budget.Cost
	o.Timeout = time.Duration(limits.TimeoutMs) * time.Millisecond
	if limits.Schema != nil {
		if o.Schema, err = answer.Compile(limits.Schema); err != nil {
			return err
		}
	}
	link.Logger = target.Host.Logger
	c, err := server.Connect(stop, target)
	if err != nil {
		return err
	}
	o.Warnings = func(ctx context.Context, directory string) []string { return failedPlugins(ctx, c, directory) }
	if c.Own == nil {
		c.AwaitRestart(stop, func() { cmd.PrintErrln("The host is shutting down. Waiting for it to come back.") })
	}
	if c.Own != nil && o.Session == "" && !o.Continue {
		// Check for a model now, so that a run without one leaves no failed session behind.
		_, err = c.Own.Host.DefaultModel()
	}
	if err == nil && link.URL != "" {
		err = runAttached(force, stop, cmd, c, o, link)
	} else if err == nil {
		err = turn.Run(force, stop, c.Client, o)
	}
	if c.Own != nil {
		linger(stop, cmd, c.Own)
	}
	return errors.Join(addPasswordHint(err), c.Close(force))
}

func (f *runFlags) turnOptions(ctx context.Context, cmd *cobra.Command, args []string) (o turn.Options, err error) {
	o = f.turn
	o.Command = strings.TrimPrefix(o.Command, "/")
	for name, value := range map[string]string{"session": o.Session, "agent": o.Agent, "command": o.Command} {
		if cmd.Flags().Changed(name) && value == "" {
			return o, usagef("--%s is empty", name)
		}
	}
	if o.Model, err = parseModel(f.model); err != nil {
		return o, err
	}
	if o.Directory, err = filepath.Abs(o.Directory); err != nil {
		return o, err
	}
	o.Display = f.display(cmd, f.isJSON())

	var piped io.Reader
	if stdin := cmd.InOrStdin(); !term.Is(stdin) {
		piped = stdin
	}
	if o.Command != "" && len(args) == 0 {
		args = []string{""} // A command needs no arguments, so a silent stdin must not hold it up.
	}
	o.Prompt, err = turn.ReadPrompt(ctx, args, piped, o.Stderr)
	if errors.Is(err, turn.ErrNoPrompt) {
		if o.Command != "" {
			return o, nil
		}
		err = usageError{err}
	}
	return o, err
}

// display says where a turn is shown, and who can answer its requests.
func (f *targetFlags) display(cmd *cobra.Command, json bool) turn.Display {
	o := turn.Display{JSON: json, Stdout: cmd.OutOrStdout(), Stderr: cmd.ErrOrStderr(), HostFlags: f.hostArguments()}
	o.Live = term.Is(o.Stdout)
	o.Style = term.StyleFor(o.Stderr)
	if term.Is(cmd.InOrStdin()) && term.Is(o.Stderr) {
		o.Keyboard = cmd.InOrStdin()
	}
	return o
}

func parseModel(text string) (client.Model, error) {
	ref, variant, _ := strings.Cut(text, "#")
	provider, name, _ := strings.Cut(ref, "/")
	if text != "" && (provider == "" || name == "") {
		return client.Model{}, usagef("--model %q is not of the form provider/name", text)
	}
	return client.Model{ProviderID: provider, ID: name, Variant: variant}, nil
}

// linger keeps this run's own host up until the other runs that use it have finished.
func linger(ctx context.Context, cmd *cobra.Command, own *server.Server) {
	quiet, cancel := context.WithTimeout(ctx, quietLinger)
	defer cancel()
	unused := own.Linger(quiet)
	if !unused && ctx.Err() == nil {
		cmd.PrintErrln("Another client is using this run's host. Waiting for it to finish; Ctrl-C stops the host.")
		own.Linger(ctx)
	}
}
