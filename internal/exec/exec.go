// Package exec is where a session's programs run.
//
// An [Executor] guarantees that every process belongs to a tree that can be ended whole,
// and found again by its marker after the host has died. Package process has the details.
package exec

import (
	"context"

	"github.com/troupe/troupe/internal/exec/process"
)

// Executor starts and ends the processes of a session.
type Executor interface {
	// Tree returns the handle on one call's processes. It starts nothing and does not
	// block. The caller must Stop the tree.
	Tree(marker string) *process.Tree
	// Reap kills what a previous owner has left of the trees with these markers. It
	// returns nil only once they are seen to be gone.
	Reap(ctx context.Context, markers ...string) (process.Ended, error)
	// Environ returns the environment that commands start with. It has none of the host's
	// secrets, and lets no editor, pager, browser or password dialog open.
	Environ() []string
}

// Local runs programs on the host's machine, as the host's user.
type Local struct{ *process.Manager }

// Environ returns the host's environment without its secrets, for a command that nobody attends.
func (l Local) Environ() []string { return unattended(l.Secrets().Environ()) }
