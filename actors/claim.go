package actors

import (
	"cmp"
	"errors"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/workspace"
)

// claim makes this node the session's owner, if it can work here or r asks for
// that regardless.
func (c *coordinator) claim(r *request) (err error) {
	if err := c.findDirectory(r); err != nil {
		return err
	}
	here, err := c.host.cluster.Ownership.Claim(c.owner.Session)
	if err != nil {
		return err
	}
	c.foreign = !here
	return c.findDirectory(r) // The claim has read the session to its end.
}

// uncheckedDirectory sends a request back to [Host.deliver], which looks whether this
// node has the directory and sends it again. An actor must not look: a mount may hang.
type uncheckedDirectory struct{ path string }

func (uncheckedDirectory) Error() string { return "the session's directory has not been looked for" }

// checkedDirectory is the outcome of that look. A directory that hangs is missing.
type checkedDirectory struct {
	path    string
	missing bool
}

func checkDirectory(path string) checkedDirectory {
	_, err := workspace.Resolve(path)
	return checkedDirectory{path, err != nil}
}

func (c *coordinator) findDirectory(r *request) error {
	ownership := c.host.cluster.Ownership
	if !ownership.NeedsDirectory() {
		return nil
	}
	id := c.owner.Session
	dir := c.host.store.DirectoryOf(id)
	switch o := r.op.(type) {
	case op.Create:
		dir = cmp.Or(dir, o.Setup.Directory)
	case op.Seed:
		dir = cmp.Or(dir, o.Setup.Directory)
	}
	c.homeless = false
	if dir == "" {
		return nil
	}
	if dir != r.directory.path {
		return uncheckedDirectory{dir}
	}
	c.homeless = r.directory.missing
	if !c.homeless || r.anywhere {
		return nil
	}
	if err := ownership.Release(id); err != nil {
		return err
	}
	return port.ErrNoWorkspace
}

// checkClaim refuses a request if what is in memory may not be the session's latest.
func (c *coordinator) checkClaim() error {
	if !c.host.cluster.Ownership.Transferable() || c.state == nil {
		return nil
	}
	err := c.host.cluster.Ownership.Owns(c.owner.Session)
	// Nobody owns a session that does not exist, so it may have been made elsewhere.
	stale := err != nil || c.state.Next == 0
	if c.state.Deleting { // An erasure that was in doubt may have landed since.
		head, _ := c.host.store.Head(c.owner.Session)
		stale = stale || head.Erased
	}
	if stale && c.idle() {
		c.state, c.recent, c.history, c.drained = nil, nil, nil, false
	}
	if err != nil {
		return port.ErrMoved
	}
	return nil
}

// release lets another node have a session that is leaving memory, unless this is
// where it would come back to.
func (c *coordinator) release() {
	h, id := c.host, c.owner.Session
	if !h.cluster.Ownership.Transferable() || c.state == nil || !h.leaving() && !c.homeless && h.cluster.Ownership.Favoured(id) {
		return
	}
	if err := h.cluster.Ownership.Release(id); err != nil {
		c.log().Warn("cannot release the session", zap.Error(err))
	} else if _, unfinished := c.state.Note(); unfinished && h.leaving() {
		h.wake(id)
	}
}

// refused reports whether err only sends a request on, or round again.
func refused(err error) bool {
	_, unchecked := errors.AsType[uncheckedDirectory](err)
	return unchecked || errors.Is(err, port.ErrMoved) || errors.Is(err, port.ErrNoWorkspace)
}
