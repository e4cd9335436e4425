package plugins

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/google/uuid"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/plugin"
)

// maxProgramsInAll bounds the programs of all plugins in all directories.
const maxProgramsInAll = 1024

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
	full := l.manager.programs.add(p)
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case g.stopped:
		return errUnloaded
	case len(g.programs) >= maxPrograms:
		return fmt.Errorf("%w: the plugin has started %d programs and not stopped them", session.ErrLimit, maxPrograms)
	case full != nil:
		return full
	}
	if !shared {
		g.programs[p] = true
	}
	return nil
}

// A program is a process tree that a plugin has started.
type program struct {
	exec.Process
	owner *generation
	tree  exec.Tree
}

func (p *program) Stop() {
	p.tree.Stop()
	p.owner.location.manager.programs.remove(p)
	p.owner.location.mu.Lock()
	defer p.owner.location.mu.Unlock()
	delete(p.owner.programs, p)
}

// programs are those that plugins have started and not stopped.
type programs struct {
	mu sync.Mutex
	// users has the user of each.
	users map[*program]string
}

// add counts p until it is removed. It fails if that makes too many.
func (all *programs) add(p *program) error {
	user := p.owner.location.scope.User
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.users == nil {
		all.users = map[*program]string{}
	}
	all.users[p] = user
	if len(all.users) > maxProgramsInAll {
		return fmt.Errorf("%w: the host's plugins have started %d programs and not stopped them", session.ErrLimit, maxProgramsInAll)
	}
	if share := shareOf(user, maxProgramsInAll); len(all.ofLocked(user)) > share {
		return fmt.Errorf("%w: one user's plugins have started %d programs and not stopped them", session.ErrLimit, share)
	}
	return nil
}

func (all *programs) remove(p *program) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.users, p)
}

func (all *programs) of(user string) []*program {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.ofLocked(user)
}

func (all *programs) ofLocked(user string) (own []*program) {
	for p, owner := range all.users {
		if owner == user {
			own = append(own, p)
		}
	}
	return own
}
