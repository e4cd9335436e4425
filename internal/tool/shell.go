package tool

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/tool/permission"
)

const (
	defaultShellTimeout = 2 * time.Minute
	// maxArgument is safely under the 128 KiB that Linux allows one argument.
	maxArgument = 100 << 10
	// maxCommand is safely under what Linux and macOS allow all arguments together.
	maxCommand = 512 << 10
	// settleTime is how long processes may outlast a command without being called its leftovers.
	// Bubblewrap's init ends just after it, and so does a server that it has just killed.
	settleTime = 100 * time.Millisecond

	leftoverNote = "Processes that the command started are still running in the background. " +
		"Their further output is not collected."
)

//go:embed shell.md
var shellDescription string

type shellArgs struct {
	Command    string `json:"command"`
	Workdir    string `json:"workdir"`
	Timeout    *int64 `json:"timeout"`
	Background bool   `json:"background"`
}

type shellMetadata struct {
	Status     string `json:"status"`
	Truncated  bool   `json:"truncated"`
	Exit       *int   `json:"exit,omitempty"`
	Timeout    bool   `json:"timeout,omitempty"`
	OutputPath string `json:"outputPath,omitempty"`
}

func shell() Tool {
	return define(Tool{
		Name:        "shell",
		Action:      "shell",
		Description: describe(shellDescription, map[string]any{"Minutes": defaultShellTimeout.Minutes()}),
		Parameters: json.RawMessage(`{
			"type": "object",
			"properties": {
				"command": {"type": "string", "description": "The command line to run"},
				"workdir": {"type": "string", "description": "The directory to run in; the working directory by default"},
				"timeout": {"type": "integer", "minimum": 0, "description": "Milliseconds before the command is stopped; 0 means never"},
				"background": {"type": "boolean", "description": "Return at once, and leave the command running"}
			},
			"required": ["command"],
			"additionalProperties": false
		}`),
	}, planShell)
}

func planShell(env *Env, args shellArgs) (*Plan, error) {
	switch {
	case env.Reattach:
		return planReattach(env, args), nil
	case strings.ContainsRune(args.Command, 0):
		return nil, failf(`The command holds a NUL byte, which no shell can take. To produce one, use printf '\0'.`)
	case len(args.Command) > maxCommand:
		return nil, failf("The command has %d bytes, and the limit is %d. Write it to a file and run that.",
			len(args.Command), maxCommand)
	}
	line := permission.Command(args.Command)
	access, outside, err := env.shellAccess(line, args.Workdir)
	if err != nil {
		return nil, err
	}
	// The plugins are asked once, so that Run starts the command that Preview has shown.
	var l *launch
	prepare := func(ctx context.Context) (err error) {
		if l == nil {
			l, err = cmp.Or(env.Shell, &ShellConfig{}).launch(ctx, env, args)
		}
		return err
	}
	plan := &Plan{Access: access, Outside: outside, Durable: true}
	plan.Preview = func(ctx context.Context, p *session.Preview) (string, error) {
		if err := prepare(ctx); err != nil {
			return "", err
		}
		p.Background = args.Background
		return "", l.preview(p)
	}
	plan.Background = args.Background
	plan.Run = func(ctx context.Context) (session.Result, error) {
		if err := ctx.Err(); err != nil {
			return session.Result{}, err
		}
		if err := prepare(ctx); err != nil {
			return session.Result{}, err
		}
		env.Processes.SetDescription(args.Command)
		if err := env.checkWorkdir(ctx, l.command.Dir); err != nil {
			return session.Result{}, err
		}
		if args.Background {
			return startJob(plan, env, l.starter(env, true))
		}
		return runShell(ctx, env, env.absolute(args.Workdir), l.starter(env, false))
	}
	return plan, nil
}

// planReattach attaches to a command that is under way or over, so nothing is left to check.
func planReattach(env *Env, args shellArgs) *Plan {
	plan := &Plan{Attaches: true}
	plan.Run = func(ctx context.Context) (session.Result, error) {
		env.Processes.SetDescription(args.Command)
		if args.Background {
			return startJob(plan, env, env.Processes.Attach)
		}
		return runShell(ctx, env, env.absolute(args.Workdir), env.Processes.Attach)
	}
	return plan
}

func runShell(ctx context.Context, env *Env, dir string, begin starter) (session.Result, error) {
	tree := env.Processes
	output := env.newCapture()
	defer output.close()
	live := env.showLive(tree.Describe(), output)
	defer live.end()
	root, err := begin(live)
	if err != nil {
		return session.Result{}, err
	}
	exit, err := env.awaitRoot(ctx, root)
	switch {
	case errors.Is(err, exec.ErrDetached):
		return session.Result{}, err
	case errors.Is(err, exec.ErrTimeout):
		advice := fmt.Sprintf("\n\nCommand exceeded timeout of %d ms. "+
			"Retry with a larger timeout if the command is expected to take longer.", tree.Timeout().Milliseconds())
		return output.result(shellMetadata{Status: "completed", Timeout: true}, advice, "Timed out before completion"), nil
	case err != nil:
		return output.result(shellMetadata{Status: "interrupted"}, ""), err
	}
	var notes []string
	if exit != 0 {
		notes = append(notes, fmt.Sprintf("Exited with code %d", exit))
	}
	notes = append(notes, env.denialNotes(string(output.kept), dir)...)
	if hasLeftovers(ctx, tree) {
		notes = append(notes, leftoverNote)
	}
	return output.result(shellMetadata{Status: "completed", Exit: &exit}, "", notes...), nil
}

func hasLeftovers(ctx context.Context, tree exec.Tree) bool {
	if !tree.Alive() {
		return false
	}
	settling, cancel := context.WithTimeout(ctx, settleTime)
	defer cancel()
	_ = tree.WaitGone(settling) // Alive tells how it went.
	return tree.Alive()
}
