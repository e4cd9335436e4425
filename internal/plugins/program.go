package plugins

import (
	"cmp"
	"fmt"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/plugin"
)

// Start implements [plugin.Host].
func (g *generation) Start(p plugin.Program) (plugin.Process, error) {
	processes := g.location.manager.options.Processes
	started := &program{owner: g, tree: processes.Tree(uuid.NewString())}
	if err := g.admit(started, p.Shared); err != nil {
		started.Stop()
		return nil, err
	}
	root, err := started.tree.Start(exec.Command{
		Argv:   p.Argv,
		Dir:    cmp.Or(p.Dir, g.location.at.Directory),
		Env:    append(processes.Secrets().Environ(), p.Env...),
		Output: p.Output,
		Stdin:  p.Stdin,
		Stdout: p.Stdout,
	})
	if err != nil {
		started.Stop()
		return nil, err
	}
	started.Process = root
	return started, nil
}

// admit counts p against the limits until its Stop, which the caller must call even if
// admit fails. A program that is not shared is stopped when the plugin is unloaded.
func (g *generation) admit(p *program, shared bool) error {
	l := g.location
	running := l.manager.programs.Add(1)
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case g.stopped:
		return errUnloaded
	case len(g.programs) >= maxPrograms:
		return fmt.Errorf("%w: the plugin has started %d programs and not stopped them", session.ErrLimit, maxPrograms)
	case running > maxProgramsInAll:
		return fmt.Errorf("%w: the host's plugins have started %d programs and not stopped them",
			session.ErrLimit, maxProgramsInAll)
	}
	if !shared {
		g.programs[p] = true
	}
	return nil
}

// A program is a process tree that a plugin has started.
type program struct {
	exec.Process
	owner   *generation
	tree    exec.Tree
	stopped atomic.Bool
}

func (p *program) Stop() {
	p.tree.Stop()
	wasStopped := p.stopped.Swap(true)
	if !wasStopped {
		p.owner.location.manager.programs.Add(-1)
	}
	p.owner.location.mu.Lock()
	defer p.owner.location.mu.Unlock()
	delete(p.owner.programs, p)
}
