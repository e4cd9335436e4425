package tool

import (
	"cmp"
	_ "embed"
	"fmt"
	osexec "os/exec"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/secret"
)

// ShellConfig says how the shell tool runs commands.
type ShellConfig struct {
	// Path is the shell. When empty it is bash if there is one, else sh.
	Path string
	// Wrapper is put before the shell and its arguments, to run them in a
	// sandbox. "{directory}" in it stands for the workspace's root.
	Wrapper []string
	// Env is the whole environment, from [secret.List.Environ]. When nil it is
	// that of a new list.
	Env []string
	// Timeout applies to a call that names none. It is 2 minutes when 0.
	Timeout time.Duration
}

// timeout returns how long a call may run, or 0 if it has no limit.
func (c *ShellConfig) timeout(args shellArgs) time.Duration {
	switch {
	case args.Timeout != nil:
		return time.Duration(*args.Timeout) * time.Millisecond
	case args.Background:
		return 0
	}
	return cmp.Or(c.Timeout, defaultShellTimeout)
}

func (c *ShellConfig) command(env *Env, args shellArgs) exec.Command {
	dir := env.absolute(args.Workdir)
	environ := c.Env
	if environ == nil {
		environ = secret.NewList().Environ()
	}
	return exec.Command{
		Argv: append(c.wrapper(env), shellArgv(c.program(), args.Command)...),
		Dir:  dir,
		// PWD keeps the directory's name as given, through symbolic links.
		Env:     slices.Concat(environ, []string{"PWD=" + dir}),
		Sandbox: env.commandSandbox(),
	}
}

// Argv returns the arguments that run a command line in the workspace at root.
func (c *ShellConfig) Argv(root, command string) []string {
	return append(c.wrapper(&Env{Root: root}), shellArgv(c.program(), command)...)
}

// wrapper returns the words that come before a command.
func (c *ShellConfig) wrapper(env *Env) (argv []string) {
	for _, arg := range c.Wrapper {
		argv = append(argv, strings.ReplaceAll(arg, "{directory}", cmp.Or(env.Root, env.Directory)))
	}
	return argv
}

func (c *ShellConfig) program() string {
	if c.Path != "" {
		return c.Path
	}
	if bash, err := osexec.LookPath("bash"); err == nil {
		return bash
	}
	return "/bin/sh"
}

// shellArgv passes a long command in pieces for the shell to join. Unlike a
// temporary file, they reach inside any sandbox and leave nothing behind.
func shellArgv(program, command string) []string {
	if strings.IndexAny(command, "-+") == 0 {
		command = " " + command // Otherwise the shell would parse the command as its own options.
	}
	if len(command) <= maxArgument {
		return []string{program, "-c", command}
	}
	var pieces []string
	var script strings.Builder
	for piece := range slices.Chunk([]byte(command), maxArgument) {
		pieces = append(pieces, string(piece))
		fmt.Fprintf(&script, "${%d}", len(pieces))
	}
	return append([]string{program, "-c", `eval "set --; ` + script.String() + `"`, program}, pieces...)
}
