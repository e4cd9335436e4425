package disk

import (
	"context"
	"io"
	"sync/atomic"

	"github.com/troupe/troupe/internal/exec"
)

// Watch returns an executor whose commands are stopped if they write past a user's limit.
// It does not block.
func (qs *Quotas) Watch(user string, e exec.Executor) exec.Executor {
	if user == "" && qs.o.Limit(user) == 0 {
		return e // On a host with no users, nothing is added to a command.
	}
	return executor{Executor: e, quotas: qs, user: user}
}

type executor struct {
	exec.Executor
	quotas *Quotas
	user   string
}

func (e executor) Tree(marker string) exec.Tree {
	return &tree{Tree: e.Executor.Tree(marker), quotas: e.quotas, user: e.user}
}

// tree is known to its user's quota from its first command until it is stopped or left.
type tree struct {
	exec.Tree
	quotas *Quotas
	user   string
	// reason is set once the quota has stopped it.
	reason atomic.Pointer[string]
}

func (t *tree) Start(c exec.Command) (exec.Process, error) {
	root, err := t.Tree.Start(c)
	return t.follow(root, c.Output, err)
}

func (t *tree) Attach(output io.Writer) (exec.Process, error) {
	root, err := t.Tree.Attach(output)
	return t.follow(root, output, err)
}

func (t *tree) follow(root exec.Process, output io.Writer, err error) (exec.Process, error) {
	if err != nil {
		return root, err
	}
	t.setRunning(true)
	return &process{Process: root, tree: t, output: output}, nil
}

func (t *tree) Stop() exec.Ended {
	defer t.setRunning(false)
	return t.Tree.Stop()
}

func (t *tree) Detach() {
	defer t.setRunning(false)
	t.Tree.Detach()
}

func (t *tree) setRunning(running bool) {
	q := t.quotas.of(t.user)
	t.quotas.mu.Lock()
	if running {
		q.trees[t] = true
	} else {
		delete(q.trees, t)
	}
	t.quotas.mu.Unlock()
	t.quotas.Latest(t.user)
}

// stopFor begins to stop the tree. Its owner's own Stop waits for that.
func (t *tree) stopFor(reason string) {
	first := t.reason.CompareAndSwap(nil, &reason)
	if first {
		go t.Stop()
	}
}

// process ends its output with the reason why it was stopped.
type process struct {
	exec.Process
	tree   *tree
	output io.Writer
}

func (p *process) Wait(ctx context.Context) (exit int, err error) {
	exit, err = p.Process.Wait(ctx)
	if reason := p.tree.reason.Load(); reason != nil && err == nil && p.output != nil {
		_, _ = io.WriteString(p.output, "\n[The host has stopped this command: "+*reason+"]\n")
	}
	p.output = nil
	return exit, err
}
