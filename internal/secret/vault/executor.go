package vault

import (
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/secret"
)

// Executor returns base as it is for a user's work. It does not block, but the result's methods
// may read the journal, as [Store.Of] does.
//
// Its Environ has the user's git author and variables. That of its Secrets has not, and neither has more
// of the host's environment than a member may inherit.
func (s *Store) Executor(owner string, base exec.Executor) exec.Executor {
	return executor{Executor: base, store: s, owner: owner}
}

type executor struct {
	exec.Executor
	store *Store
	owner string
}

func (e executor) Secrets() *secret.List { return e.store.Secrets(e.owner) }

func (e executor) Environ() []string {
	list := e.Secrets()
	return slices.Concat(exec.Unattended(list.Environ()), e.store.Author(e.owner).variables(), list.Variables())
}

func (e executor) Tree(marker string) exec.Tree {
	return tree{Tree: e.Executor.Tree(marker), of: e}
}

type tree struct {
	exec.Tree
	of executor
}

func (t tree) Start(c exec.Command) (exec.Process, error) {
	set, err := t.of.store.Of(t.of.owner)
	if err != nil {
		return nil, err
	}
	list := t.of.store.Loaded(t.of.owner)
	// The sandbox takes the host's GH_TOKEN away by its name, which the user's own has too.
	for _, variable := range list.Variables() {
		name, _, _ := strings.Cut(variable, "=")
		if slices.Contains(c.Env, variable) && slices.Contains(c.Sandbox.Unset, name) {
			c.Sandbox.Unset = slices.DeleteFunc(slices.Clone(c.Sandbox.Unset), func(unset string) bool { return unset == name })
		}
	}
	if !c.Durable {
		return t.Tree.Start(c)
	}
	c.Secrets = list.Values()
	for _, e := range set.entries {
		if e.Locked && e.Kind == Variable && c.Output != nil {
			fmt.Fprintf(c.Output, "[troupe: %s is not set: %v]\n", e.Name, e.lockedError())
		}
	}
	return t.Tree.Start(c)
}
