package tool

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/tool/permission"
	"github.com/troupe/troupe/plugin"
)

// A launch is a call's command after the plugins have had the chance to change it.
type launch struct {
	command exec.Command
	timeout time.Duration
	line    string
	// shell and variables are set only if a plugin has changed them.
	shell     string
	variables []string
}

// launch runs the plugins' hook. The wrapper, which may be a sandbox, stays around
// whatever they choose.
func (c *ShellConfig) launch(ctx context.Context, env *Env, args shellArgs) (*launch, error) {
	l := &launch{command: c.command(env, args), timeout: c.timeout(args), line: args.Command}
	if env.BeforeShell == nil {
		return l, nil
	}
	before := map[string]string{}
	for _, variable := range l.command.Env {
		name, value, _ := strings.Cut(variable, "=")
		before[name] = value
	}
	e := &plugin.ShellCreate{
		Command: args.Command,
		Cwd:     l.command.Dir,
		Timeout: l.timeout.Milliseconds(),
		Shell:   c.program(),
		Env:     maps.Clone(before),
	}
	if err := env.BeforeShell(ctx, e); err != nil {
		return nil, err
	}
	changed := shellArgs{Command: e.Command, Workdir: e.Cwd}
	if err := env.checkChangedCommand(changed); err != nil {
		return nil, err
	}
	hooked := ShellConfig{Path: e.Shell, Wrapper: c.Wrapper, Env: []string{}}
	for _, name := range slices.Sorted(maps.Keys(e.Env)) {
		hooked.Env = append(hooked.Env, name+"="+e.Env[name])
	}
	l.command = hooked.command(env, changed)
	l.timeout = time.Duration(e.Timeout) * time.Millisecond
	l.line = e.Command
	l.variables = changedNames(before, e.Env)
	if hooked.program() != c.program() {
		l.shell = hooked.program()
	}
	return l, nil
}

// checkChangedCommand applies the deny rules again, to a command that plugins may have changed.
func (env *Env) checkChangedCommand(args shellArgs) error {
	needed, _, err := env.shellAccess(permission.Command(args.Command), args.Workdir)
	for _, access := range needed {
		if effect, _ := env.Rules.Evaluate(nil, access); effect == session.Deny {
			return &session.Failure{
				Type:    session.FailureRejected,
				Message: "A plugin changed the command into one that a permission rule denies.",
			}
		}
	}
	return err
}

// changedNames returns the variables that were set, changed or removed, in order.
func changedNames(before, after map[string]string) []string {
	var names []string
	for name, value := range after {
		if old, ok := before[name]; !ok || old != value {
			names = append(names, name)
		}
	}
	for name := range before {
		if _, ok := after[name]; !ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (l *launch) preview(p *session.Preview) error {
	dir, _, err := follow(l.command.Dir)
	p.Command = l.line
	p.Directory = dir
	p.Shell = l.shell
	p.Variables = l.variables
	return fileError(l.command.Dir, err)
}
