package supervise

import (
	"context"
	"errors"
	"sync"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/driver"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/workspace"
)

// The sessions of a managed workspace share one checkout, so they run only on the node that
// is its home. A draining node gives a workspace up once the last of them has left, and so
// one long build holds up no other workspace.

// Homes decides which node has each managed workspace.
type Homes interface {
	// Claim makes this node the home, or refuses with [port.ErrMoved].
	Claim(id string) error
	// Leave takes a last checkpoint, and lets another node be the home.
	Leave(ctx context.Context, id string) error
}

// tenants knows the managed workspaces of the sessions that are loaded here.
type tenants struct {
	mu          sync.Mutex
	workspaceOf map[string]string // by session
	count       map[string]int    // by workspace
	// stranded holds the sessions that have left, and wait for their workspace to follow.
	stranded map[string][]string
}

func newTenants() *tenants {
	return &tenants{workspaceOf: map[string]string{}, count: map[string]int{}, stranded: map[string][]string{}}
}

// set notes a session's workspace, which is "" once it has none here. If that was a workspace's
// last tenant, it returns the sessions that were stranded.
func (t *tenants) set(id, workspace string) (freed []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := t.workspaceOf[id]
	if workspace == "" {
		delete(t.workspaceOf, id)
	} else {
		t.workspaceOf[id] = workspace
		t.count[workspace]++
	}
	if before == "" {
		return nil
	}
	t.count[before]--
	if t.count[before] > 0 {
		return nil
	}
	freed = t.stranded[before]
	delete(t.count, before)
	delete(t.stranded, before)
	return freed
}

// strand notes that a tenant leaves with work to do. It reports false for any other session.
func (t *tenants) strand(id string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	workspace, found := t.workspaceOf[id]
	if found {
		t.stranded[workspace] = append(t.stranded[workspace], id)
	}
	return found
}

func (t *tenants) occupied(workspace string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.count[workspace] > 0
}

// occupy keeps the managed workspace of directory on this node, in place of any earlier one.
func (c *coordinator) occupy(directory string) {
	if directory == c.occupied {
		return
	}
	c.occupied = directory
	for _, id := range c.host.tenants.set(c.owner.Session, workspace.ManagedID(directory)) {
		c.host.Sessions.Wake(id, op.Wake{})
	}
}

// followMove lets go of a session that has moved into a managed workspace which this node does
// not have. Its next claim finds the workspace's home. Its jobs keep it here until they end.
func (c *coordinator) followMove() {
	state := c.state()
	c.moved = c.moved || state.Next > 0 && state.Info.Directory != c.occupied
	c.occupy(state.Info.Directory)
	if !c.moved || len(state.Jobs) > 0 {
		return
	}
	c.moved = false
	if id := workspace.ManagedID(c.occupied); id != "" && c.host.Node.Ownership.Owns(id) != nil {
		c.noWorkspace, c.following = true, true
		c.step(driver.Look{})
	}
}

// lacksWorkspace reports whether a session of a managed workspace must work on another node.
func (s *Supervisor) lacksWorkspace(ctx context.Context, id string) (bool, error) {
	if !s.Node.Ownership.TakesSessions() {
		// Once the workspace has gone, the session's claim sends the request after it.
		return s.keepsWorkspace(ctx, id), nil
	}
	err := s.Homes.Claim(id)
	switch {
	case errors.Is(err, port.ErrMoved):
		return true, nil
	case errors.Is(err, session.ErrUnavailable):
		return false, err
	}
	return false, nil // If it is deleted or damaged, the session's work says so.
}

// keepsWorkspace gives a workspace up if it can, and reports whether this node still has it.
func (s *Supervisor) keepsWorkspace(ctx context.Context, id string) bool {
	if s.handingOver.Load() || s.Node.Ownership.Owns(id) != nil {
		return false
	}
	if s.tenants.occupied(id) {
		return true
	}
	err := s.Homes.Leave(ctx, id)
	if errors.Is(err, session.ErrUnknownWorkspace) {
		return false
	}
	if err != nil && !errors.Is(err, session.ErrBusy) {
		s.Log.Warn("cannot hand a workspace over", zap.String("workspace", id), zap.Error(err))
	}
	return err != nil
}
