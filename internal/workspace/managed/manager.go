// Package managed keeps the workspaces that the host owns: private clones whose files are
// in the journal, and on a disk only while they are used.
package managed

import (
	"context"
	"errors"

	"github.com/troupe/troupe/actors/session"
)

var errNotBuilt = errors.New("managed workspaces are not built yet")

// A Manager keeps the managed workspaces of one node. It is safe for concurrent use.
// Every method that names a workspace may fail with [session.ErrUnknownWorkspace]. Those that
// need its files claim it first, and fail with port.ErrMoved if another node is its home.
type Manager struct{}

// Create makes a workspace, and returns once its checkout is ready and durable. With an id it
// can be repeated, also at the same moment and after a crash. A failure leaves nothing.
func (m *Manager) Create(ctx context.Context, n session.NewWorkspace) (session.Workspace, error) {
	return session.Workspace{}, errNotBuilt
}

// Copy makes the workspace id with the files that the workspace from had at a snapshot, or has
// now if that is empty. This node must be the home of from. It can be repeated, as Create can.
func (m *Manager) Copy(ctx context.Context, from, snapshot, id string) (session.Workspace, error) {
	return session.Workspace{}, errNotBuilt
}

// Get returns a workspace. It works on any node, and touches no checkout.
func (m *Manager) Get(ctx context.Context, id string) (session.Workspace, error) {
	return session.Workspace{}, errNotBuilt
}

// List returns a page of workspaces. It works on any node.
func (m *Manager) List(ctx context.Context, q session.WorkspaceQuery) ([]session.Workspace, error) {
	return nil, errNotBuilt
}

// Delete erases a workspace and frees its files. Without force it refuses with
// [session.ErrConflict] if that would stop a session or lose a session's unpushed work.
func (m *Manager) Delete(ctx context.Context, id string, force bool) error { return errNotBuilt }

// Claim makes this node the workspace's home, or refuses with port.ErrMoved. It touches no file.
func (m *Manager) Claim(id string) error { return errNotBuilt }

// A Checkout is a workspace that is on this node's disk, and stays there until it is released.
type Checkout struct {
	// Workspace is as it was when it was opened. A session that has seen fewer Rebuilds
	// has lost its ignored files since, and Setup says how making them again has gone.
	session.Workspace
	// Root is the checkout's path on this node.
	Root string
}

// Release lets the checkout leave the disk once it is idle. A second call does nothing.
func (c *Checkout) Release() {}

// Open makes the checkout if this node has none that it can trust, which may take minutes.
// Otherwise it does no I/O. The end of ctx ends the wait, but not the work.
func (m *Manager) Open(ctx context.Context, id string) (*Checkout, error) { return nil, errNotBuilt }

// Checkpoint takes a snapshot of the workspace, and returns once that is durable. It appends
// nothing if nothing has changed. It tries once, and the caller may repeat it.
func (m *Manager) Checkpoint(ctx context.Context, id string) (session.Checkpoint, error) {
	return session.Checkpoint{}, errNotBuilt
}

// Push commits what is uncommitted, takes a checkpoint, journals its intent and pushes, never
// over someone else's commits. With an id it pushes once, however often it is repeated.
func (m *Manager) Push(ctx context.Context, id string, n session.NewPush) (session.Push, error) {
	return session.Push{}, errNotBuilt
}

// Vacate takes a last checkpoint of each workspace whose home this node is, and lets other
// nodes claim it. The caller has drained the sessions.
func (m *Manager) Vacate(ctx context.Context) error { return errNotBuilt }

// Leave is Vacate for one workspace. It refuses with [session.ErrBusy] while the checkout is held.
func (m *Manager) Leave(ctx context.Context, id string) error { return errNotBuilt }

// Borrowed returns the folders outside a checkout that its git must be able to read.
// It returns none for a workspace that has not been opened.
func (m *Manager) Borrowed(id string) []string { return nil }

// Close ends the work under way, and takes a last checkpoint of each checkout that was opened.
func (m *Manager) Close(ctx context.Context) error { return nil }
