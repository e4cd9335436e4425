package op

import (
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// Done answers a request that has no result of its own.
type Done struct {
	// Changed says that a [Command] has journaled something.
	Changed bool
}

// Created answers [Create].
type Created struct{ Info session.Info }

// Admitted answers [Prompt]. A plugin's command gives no item.
type Admitted struct{ Item session.Item }

// Checked answers [Check].
type Checked struct {
	// Denial is set if a permission rule has kept the command from running.
	Denial         string
	Exit           int
	Stdout, Stderr string
	// Digest stands for the whole standard output, of which Stdout may be only the start.
	Digest string
}

// Interrupted answers [Interrupt].
type Interrupted struct {
	// Any says that there was work to stop.
	Any   bool
	State *lifecycle.State
}

// View is a session at one moment. A coordinator replaces its state and never changes
// it, so readers do their work outside the actor.
type View struct {
	State *lifecycle.State
	// Draft has the text so far of each part of the open step.
	Draft []session.Delta `json:",omitempty"`
	// Output is the latest that the running command has printed.
	Output *session.Output `json:",omitempty"`
	// Stuck says that a cancel has waited too long for its work to stop.
	Stuck bool `json:",omitempty"`
	// NoWorkspace says that no node of the cluster has the session's directory.
	NoWorkspace bool `json:",omitempty"`
	// Node is the address of the session's owner in a cluster.
	Node string `json:",omitempty"`
}

// Charged answers [Charge].
type Charged struct {
	Account session.Account
	Parent  string
}

// TreeUsed answers [UseTree].
type TreeUsed struct {
	// Refusal is set if the tree is at its limit. It is a value and not an error, so that
	// it keeps its type on the way to another node.
	Refusal *session.Failure
}

// Seeded answers [Seed].
type Seeded struct {
	Mark SeedMark
	Info session.Info
}

func (Done) reply()        {}
func (Created) reply()     {}
func (Admitted) reply()    {}
func (Checked) reply()     {}
func (Interrupted) reply() {}
func (View) reply()        {}
func (Charged) reply()     {}
func (TreeUsed) reply()    {}
func (Seeded) reply()      {}
