package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/internal/seam"
	"github.com/troupe/troupe/internal/snapshot"
	"github.com/troupe/troupe/internal/workspace"
)

// clusterFolder is the node's part of the data folder.
const clusterFolder = "cluster"

// member is a host as its node sees it.
type member struct {
	host *Host
	mirror
	shared sync.Map // the directories whose snapshots have moved in
}

// openStorage returns what holds the sessions: the data folder's own journal, or
// the cluster's.
func (h *Host) openStorage(dataDir string, cluster seam.Cluster) (_ store.Journal, err error) {
	dir := filepath.Join(dataDir, clusterFolder)
	if cluster == nil {
		if _, err := os.Stat(dir); err == nil {
			return nil, fmt.Errorf("%s belongs to a node of a cluster: start it as one, reach the cluster with --server, or choose another folder with --data", dataDir)
		}
		h.snapshots = snapshot.NewStore(dataDir)
		return h.journal, nil
	}
	h.node, err = cluster.Open(seam.Site{Dir: dir, Single: h.journal, Host: &member{host: h, mirror: mirror{host: h}}, Logger: h.log})
	if err != nil {
		return nil, err
	}
	h.snapshots = snapshot.NewSharedStore(dataDir, h.node.ID())
	return h.node, nil
}

// Node is for Troupe's own server, which alone can name its argument. It is nil
// outside a cluster.
func (h *Host) Node(seam.Key) seam.Node { return h.node }

// Alone runs work until the host closes. In a cluster, only one of the nodes that
// ask for a role has its work running. It is for Troupe's own server.
func (h *Host) Alone(_ seam.Key, role string, work func(context.Context) error) error {
	if h.node == nil {
		return work(h.life)
	}
	return h.node.Lead(h.life, role, work)
}

// Failed delivers the reason if the host can never join its cluster, or has to
// leave it. Close the host then.
func (h *Host) Failed() <-chan error {
	if h.node == nil {
		return nil
	}
	return h.node.Failed()
}

func (m *member) Lease(until time.Time) { m.host.processes.Lease(until) }

func (m *member) Sweep() { m.host.resweep.raise() }

func (m *member) Vacate() {
	h := m.host
	h.vacating.Add(1)
	defer h.vacating.Add(-1)
	if err := h.drain(h.afterlife); err != nil {
		h.log.Error("cannot hand every session over yet", zap.Error(err))
		h.emptyShards(drainShard{})(h.afterlife)
	}
	if !h.closed() {
		h.overdue.Store(false)
	}
}

func (m *member) Abandon() {
	h := m.host
	ctx, giveUp := context.WithTimeout(h.afterlife, killPatience)
	defer giveUp()
	empty := h.emptyShards(drainShard{abandon: true})
	if err := h.processes.KillAll(ctx); err != nil || !empty(ctx) {
		h.log.Error("some work has not stopped, though its lease has lapsed", zap.Error(err))
	}
}

func (m *member) MovingIn(scopes []string) error {
	dir := store.Directory(scopes)
	if _, seen := m.shared.LoadOrStore(dir, nil); seen {
		return nil
	}
	if at, err := workspace.Resolve(dir); err == nil && at.Git {
		return m.host.snapshots.Share(at.Root)
	}
	return nil
}

// claim makes this node the session's owner, if it can work here or r asks for
// that regardless.
func (c *coordinator) claim(r *request) (err error) {
	node := c.host.node
	if node == nil {
		return nil
	}
	if err := c.findDirectory(r); err != nil {
		return err
	}
	here, err := node.Claim(c.owner.Session)
	if err != nil {
		return err
	}
	c.foreign = !here
	return c.findDirectory(r) // The claim has read the session to its end.
}

func (c *coordinator) findDirectory(r *request) error {
	node, id := c.host.node, c.owner.Session
	dir := store.Directory(node.Scopes(id))
	switch op := r.op.(type) {
	case createOp:
		dir = cmp.Or(dir, op.Setup.Directory)
	case seedOp:
		dir = cmp.Or(dir, op.Setup.Directory)
	}
	info, err := os.Stat(dir)
	if c.homeless = dir != "" && (err != nil || !info.IsDir()); c.homeless && !r.anywhere {
		return cmp.Or(node.Release(id), seam.ErrNoWorkspace)
	}
	return nil
}

// checkClaim refuses a request if what is in memory may not be the session's latest.
func (c *coordinator) checkClaim() error {
	if c.host.node == nil || c.state == nil {
		return nil
	}
	err := c.host.node.Owns(c.owner.Session)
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
		return seam.ErrMoved
	}
	return nil
}

// release lets another node have a session that is leaving memory, unless this is
// where it would come back to.
func (c *coordinator) release() {
	h, id := c.host, c.owner.Session
	if h.node == nil || c.state == nil || !h.leaving() && !c.homeless && h.node.Favoured(id) {
		return
	}
	if err := h.node.Release(id); err != nil {
		c.log().Warn("cannot release the session", zap.Error(err))
	} else if _, unfinished := c.state.Note(); unfinished && h.leaving() {
		h.wake(id)
	}
}

// refused reports whether err only sends a request on to another node.
func refused(err error) bool {
	return errors.Is(err, seam.ErrMoved) || errors.Is(err, seam.ErrNoWorkspace)
}
