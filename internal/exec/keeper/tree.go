package keeper

import (
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/process"
)

// maxTrees bounds the markers that a keeper holds, with those that are only reserved.
const maxTrees = 1 << 15

// A tree is what the keeper knows of a marker. Its methods, and those of the keeper that take
// a tree, need keeper.mu unless they say otherwise.
type tree struct {
	marker    string
	processes *process.Tree

	roots   []*root // none while the marker is only reserved
	durable bool
	leased  bool
	cut     cause // the first reason for which the tree was told to end
	killing bool
	// claims counts the handles that follow the tree. expiry drops one that has none.
	claims int
	expiry *time.Timer
}

func (t *tree) started() bool { return len(t.roots) > 0 }

// cutShort returns why processes of the tree were ended, if any were.
func (t *tree) cutShort() cause {
	rootWasCut := func(r *root) bool { return !r.exited || r.cut != "" }
	if t.cut == "" || slices.ContainsFunc(t.roots, rootWasCut) || t.processes.Ended().Processes > 0 {
		return t.cut
	}
	return ""
}

func (t *tree) state() exec.State {
	if !t.started() {
		return exec.Reserved
	}
	cut := t.cutShort()
	switch {
	case cut == byStop || cut == byKill:
		return exec.Killed
	case t.roots[0].exited:
		return exec.Exited
	}
	return exec.Running
}

// findOrAdd returns nil if there are too many trees.
func (k *keeper) findOrAdd(marker string) *tree {
	if k.trees[marker] == nil && len(k.trees) < maxTrees {
		k.trees[marker] = &tree{marker: marker, processes: k.processes.Tree(marker), durable: true}
	}
	return k.trees[marker]
}

// stop begins to end t with TERM.
func (k *keeper) stop(t *tree, why cause) {
	if t.started() && t.cut == "" {
		t.cut = why
		go k.end(t)
	}
}

// kill begins to end t with KILL, also if it is in its grace period.
func (k *keeper) kill(t *tree) {
	if !t.started() || t.killing {
		return
	}
	t.killing = true
	if t.cut == "" {
		t.cut = byKill
	}
	go func() {
		t.processes.Kill()
		k.end(t)
	}()
}

// end returns when t is gone. The caller must not hold keeper.mu.
func (k *keeper) end(t *tree) process.Ended {
	ended := t.processes.Stop()
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.live, t)
	return ended
}

// abandon kills and drops t. A Stop under way keeps its grace period.
func (k *keeper) abandon(t *tree) {
	if t.cut == "" {
		k.kill(t)
	}
	k.drop(t)
}

// drop forgets t's marker, and what is held under it.
func (k *keeper) drop(t *tree) {
	delete(k.trees, t.marker)
	if t.expiry != nil {
		t.expiry.Stop()
	}
	for _, r := range t.roots {
		go r.output.free() // It waits for a write to the host.
	}
}

// awaitClaim gives the host some time to take t up or to release it.
func (k *keeper) awaitClaim(t *tree) {
	if t.expiry != nil {
		t.expiry.Stop()
	}
	if k.host == nil || k.host.Visit {
		return
	}
	h := k.host
	t.expiry = time.AfterFunc(h.Unclaimed, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.host != h || k.trees[t.marker] != t || t.claims > 0 {
			return
		}
		if t.state() == exec.Running {
			k.log.Warn("ending a command that no session has claimed", zap.String("marker", t.marker))
		}
		k.stop(t, byKill)
		k.drop(t)
	})
}
