package tool

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/process"
	"github.com/troupe/troupe/plugin"
)

// launch returns a call's command and its timeout, as the plugins leave them. The
// wrapper, which may be a sandbox, stays around whatever they choose.
func (c *ShellConfig) launch(ctx context.Context, env *Env, args shellArgs) (process.Command, time.Duration, error) {
	command, timeout := c.command(env, args), c.timeout(args)
	if env.BeforeShell == nil {
		return command, timeout, nil
	}
	e := &plugin.ShellCreate{
		Command: args.Command, Cwd: command.Dir, Timeout: timeout.Milliseconds(), Shell: c.program(), Env: map[string]string{},
	}
	for _, variable := range command.Env {
		name, value, _ := strings.Cut(variable, "=")
		e.Env[name] = value
	}
	if err := env.BeforeShell(ctx, e); err != nil {
		return command, 0, err
	}
	hooked := ShellConfig{Path: e.Shell, Wrapper: c.Wrapper, Env: []string{}}
	for _, name := range slices.Sorted(maps.Keys(e.Env)) {
		hooked.Env = append(hooked.Env, name+"="+e.Env[name])
	}
	return hooked.command(env, shellArgs{Command: e.Command, Workdir: e.Cwd}), time.Duration(e.Timeout) * time.Millisecond, nil
}
