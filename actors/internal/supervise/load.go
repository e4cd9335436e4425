package supervise

import (
	"cmp"
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/driver"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/workspace"
)

// placement is what a session's claim has found out.
type placement struct {
	// foreign says that the previous owner was another node.
	foreign bool
	// noWorkspace says that no node has the session's directory. This one then takes its
	// requests, and starts no work.
	noWorkspace bool
	// occupied is the directory that [tenants] were last told of.
	occupied string
	// moved says that the session has changed its directory, and that its place is still to be checked.
	moved bool
	// following says that it is leaving for the home of its new workspace.
	following bool
}

// uncheckedDirectory sends a request back to [Supervisor.Deliver], which looks whether this
// node has the directory and sends it again. An actor must not look, because a mount may hang.
type uncheckedDirectory struct{ path string }

func (uncheckedDirectory) Error() string { return "the session's directory has not been looked for" }

// lookFor counts a directory that hangs as missing.
func (s *Supervisor) lookFor(ctx context.Context, path string) (checkedDirectory, error) {
	if id := workspace.ManagedID(path); id != "" {
		missing, err := s.lacksWorkspace(ctx, id)
		return checkedDirectory{path: path, missing: missing}, err
	}
	_, err := workspace.Resolve(path)
	return checkedDirectory{path: path, missing: err != nil}, nil
}

type checkedDirectory struct {
	path    string
	missing bool
}

// redirects reports whether err only sends a request on to another node, or round again.
func redirects(err error) bool {
	_, unchecked := errors.AsType[uncheckedDirectory](err)
	return unchecked || port.IsRefusal(err)
}

// load makes sure that this node owns the session, and has its latest state in memory.
func (c *coordinator) load(r *request) error {
	if c.driver != nil {
		if err := c.checkClaim(); err != nil {
			return err
		}
	}
	if c.driver != nil {
		return nil
	}
	if err := c.claim(r); err != nil {
		return err
	}
	head, err := c.host.Store.Head(c.owner.Session)
	if err != nil {
		return err
	}
	// The new epoch reaches the journal with this owner's first append.
	c.owner.Epoch = head.Epoch + 1
	state, replayed, err := c.host.Store.Load(c.owner.Session, head)
	if err != nil {
		return err
	}
	c.driver = driver.New(state, lifecycle.Decide)
	c.uncached = replayed
	c.erased = head.Erased
	return nil
}

func (c *coordinator) claim(r *request) error {
	if err := c.checkDirectory(r); err != nil {
		return err
	}
	writtenHere, err := c.host.Node.Ownership.Claim(c.owner.Session)
	if err != nil {
		return err
	}
	c.foreign = !writtenHere
	// The claim has read the session to its end, and it may have moved to another directory.
	return c.checkDirectory(r)
}

// checkDirectory refuses a session whose directory is not here, unless r asks for it regardless.
func (c *coordinator) checkDirectory(r *request) error {
	ownership := c.host.Node.Ownership
	if !ownership.NeedsDirectory() {
		return nil
	}
	c.noWorkspace = false
	directory := c.host.Store.DirectoryOf(c.owner.Session)
	switch q := r.Request.(type) {
	case op.Create:
		directory = cmp.Or(directory, q.Setup.Directory)
	case op.Seed:
		directory = cmp.Or(directory, q.Setup.Directory)
	}
	if directory == "" {
		return nil
	}
	if directory != r.directory.path {
		return uncheckedDirectory{directory}
	}
	c.noWorkspace = r.directory.missing
	if !c.noWorkspace {
		c.occupy(directory) // Before the claim, or a drain that begins just after it would miss the session.
		return nil
	}
	if r.anywhere {
		return nil
	}
	if err := ownership.Release(c.owner.Session); err != nil {
		return err
	}
	return port.ErrNoWorkspace
}

// checkClaim forgets a state that may not be the session's latest, once no work depends on it.
func (c *coordinator) checkClaim() error {
	ownership := c.host.Node.Ownership
	if !ownership.Transferable() {
		return nil
	}
	lost := ownership.Owns(c.owner.Session) != nil
	// Nobody owns a session that does not exist, so it may have been made on another node.
	stale := lost || c.state().Next == 0
	if c.state().Deleting {
		// An erasure that was in doubt may have landed since.
		head, _ := c.host.Store.Head(c.owner.Session)
		stale = stale || head.Erased
	}
	if stale && c.idle() {
		c.driver = nil
		c.recent = nil
		c.history = nil
	}
	if lost {
		return port.ErrMoved
	}
	return nil
}

// release lets another node have a session that is leaving memory, unless it would come back
// here, or has processes that only this node can reattach to.
func (c *coordinator) release() {
	ownership := c.host.Node.Ownership
	if !ownership.Transferable() || c.host.handingOver.Load() || c.driver.LeavesTrees() {
		return
	}
	id := c.owner.Session
	leaving := c.host.Leaving()
	if !leaving && !c.noWorkspace && ownership.Favoured(id) {
		return
	}
	if err := ownership.Release(id); err != nil {
		c.log().Warn("cannot release the session", zap.Error(err))
		return
	}
	_, unfinished := c.state().Note()
	if !unfinished || !leaving && !c.following {
		return
	}
	stranded := c.host.tenants.strand(id)
	if !stranded {
		c.host.Sessions.Wake(id, op.Wake{})
	}
}
