package directory

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/backoff"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/managed"
	"github.com/troupe/troupe/internal/workspace/snapshot"
)

const (
	// maxSaveAttempts is how often a checkpoint is tried. The pauses add up to about 20 s.
	maxSaveAttempts = 10
	// maxAliases bounds the workspaces whose locations are remembered for [Offer.Show].
	maxAliases = 4096
)

var saveRetries = backoff.Policy{Min: 100 * time.Millisecond, Max: 5 * time.Second}

// A Checkout is a managed workspace that stays on this node's disk until it is released.
// That of a plain directory is nil.
type Checkout struct {
	*managed.Checkout
	manager *managed.Manager
}

// Managed reports whether the directory is in a managed workspace. It touches no file.
func (p Place) Managed() bool { return workspace.ManagedID(p.path) != "" }

// Open brings a managed workspace back to this node's disk if it has left, which may take
// minutes. It fails with [port.ErrMoved] if another node has it, and only checks a plain directory.
func (p Place) Open(ctx context.Context) (*Checkout, error) {
	if err := p.Check(); err != nil {
		return nil, err
	}
	id := workspace.ManagedID(p.path)
	if id == "" {
		return nil, nil
	}
	opened, err := p.offer.Workspaces.Open(ctx, id)
	if err != nil {
		return nil, err
	}
	if err := p.checkOwner(opened.User); err != nil {
		opened.Release()
		return nil, err
	}
	p.offer.aliases.add(opened.Root, opened.Directory)
	return &Checkout{Checkout: opened, manager: p.offer.Workspaces}, nil
}

// Release lets the workspace leave the disk. It does not block.
func (c *Checkout) Release() {
	if c != nil {
		c.Checkout.Release()
	}
}

// SaveOnce takes a checkpoint, and returns once that is durable.
func (c *Checkout) SaveOnce(ctx context.Context) (session.Checkpoint, error) {
	return c.manager.Checkpoint(ctx, c.ID)
}

// Save is SaveOnce, but tries again after a failure that may pass, until patience ends.
func (c *Checkout) Save(ctx, patience context.Context) (session.Checkpoint, error) {
	for attempt := 1; ; attempt++ {
		saved, err := c.SaveOnce(ctx)
		if err == nil || isFinal(err) || attempt == maxSaveAttempts {
			return saved, err
		}
		waited := saveRetries.Sleep(patience, attempt)
		if !waited {
			return saved, err
		}
	}
}

func isFinal(err error) bool {
	return errors.Is(err, port.ErrMoved) || errors.Is(err, session.ErrUnknownWorkspace) || errors.Is(err, snapshot.ErrTooLarge)
}

// Locate returns the directory's location, which is the same on every node. It needs no
// checkout, and so cannot tell whether a managed workspace has the folder.
func (p Place) Locate(ctx context.Context) (workspace.Location, error) {
	at, ok := workspace.ManagedLocation(p.path)
	if !ok {
		return p.Resolve()
	}
	if err := p.Check(); err != nil {
		return workspace.Location{}, err
	}
	id := workspace.ManagedID(p.path)
	root, err := p.offer.Workspaces.Directory(id)
	if err != nil {
		return workspace.Location{}, err
	}
	if err := p.checkOwner(p.offer.Workspaces.Owner(id)); err != nil {
		return workspace.Location{}, err
	}
	at.Root = root
	at.Directory = filepath.Join(root, at.Subpath)
	return at, nil
}

// Find is [Place.Locate] for a directory that a session is to work in. It makes sure that a subfolder
// of a managed workspace exists, for which it opens that.
func (p Place) Find(ctx context.Context) (workspace.Location, error) {
	if p.nowhere {
		return workspace.Location{}, ErrNowhere
	}
	at, err := p.Locate(ctx)
	if err != nil || !p.Managed() || at.Subpath == "" {
		return at, err
	}
	checkout, err := p.Open(ctx)
	if err != nil {
		return workspace.Location{}, err
	}
	defer checkout.Release()
	_, err = p.Resolve()
	return at, err
}

// Show is the reverse of [workspace.Checkouts.Local]: it returns a path of this node's as
// clients know it. It does not block, and knows the workspaces that have been opened.
func (o *Offer) Show(local string) string {
	at, ok := workspace.ManagedLocation(local)
	if !ok {
		return local
	}
	return o.aliases.of(at.Root) + strings.TrimPrefix(at.Directory, at.Root)
}

// aliases has the locations of the workspaces that have another path on this node.
type aliases struct {
	mu     sync.Mutex
	byRoot map[string]string
}

func (a *aliases) add(root, location string) {
	if root == location {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byRoot == nil || len(a.byRoot) == maxAliases {
		a.byRoot = map[string]string{} // One that is in use is soon opened again.
	}
	a.byRoot[root] = location
}

func (a *aliases) of(root string) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	if location, ok := a.byRoot[root]; ok {
		return location
	}
	return root
}
