package upkeep

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/persistence"
)

const (
	// releaseDelay gives a directory's plugins time to get the events of its last session.
	releaseDelay = time.Second
	// removalPoll is how often the directories that have programs running are checked to exist.
	removalPoll = 5 * time.Second
)

// Programs runs programs on behalf of directories, as plugins and MCP servers do.
type Programs interface {
	// Directories returns those for which something is running.
	Directories() []string
	// Release stops a directory's programs. It reports false if a call under way keeps one running.
	Release(directory string) bool
}

// Releaser stops the programs of each directory that has lost its last session, or has
// itself been removed.
type Releaser struct {
	store    *store.Store
	programs []Programs
	// left is the set of directories that a session has left, by deletion or by a move, since
	// they were last checked. changed is raised when one is added.
	left    sync.Map
	changed await.Flag
}

// NewReleaser returns a releaser that does nothing until [Releaser.Run].
func NewReleaser(s *store.Store, programs ...Programs) *Releaser {
	return &Releaser{store: s, programs: programs, changed: await.NewFlag()}
}

// NoteEvents takes the events that a single node has committed. It does not block.
func (r *Releaser) NoteEvents(events []session.Event) {
	for _, e := range events {
		switch data := e.Data.(type) {
		case session.Deleted:
			r.checkLater(e.Directory)
		case session.Switched:
			if data.To.Location != nil {
				r.checkLater(e.Directory)
			}
		}
	}
}

// NoteChange takes a commit of any node of a cluster, since each node runs programs of its own.
// It does not block.
func (r *Releaser) NoteChange(change port.Change) {
	before := store.Directory(change.Scopes)
	if before == "" {
		return
	}
	moved := change.Listing != nil && store.Directory(change.Listing.Scopes) != before
	if change.Erased || moved {
		r.checkLater(before)
	}
}

func (r *Releaser) checkLater(directory string) {
	r.left.Store(directory, nil)
	r.changed.Raise()
}

// Run releases directories until ctx ends.
func (r *Releaser) Run(ctx context.Context) {
	poll := time.NewTicker(removalPoll)
	defer poll.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-poll.C:
			r.releaseRemoved(ctx)
		case <-r.changed:
			directories := r.takeLeft()
			await.Sleep(ctx, releaseDelay)
			if ctx.Err() == nil {
				r.releaseUnused(directories)
			}
		}
	}
}

func (r *Releaser) takeLeft() []string {
	var directories []string
	for directory := range r.left.Range {
		r.left.Delete(directory)
		directories = append(directories, directory.(string))
	}
	return directories
}

// withPrograms returns the directories for which something is running, sorted.
func (r *Releaser) withPrograms() []string {
	var all []string
	for _, p := range r.programs {
		all = append(all, p.Directories()...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// releaseUnused releases those of the directories that have no session. One that cannot be
// released now is checked again.
func (r *Releaser) releaseUnused(directories []string) {
	running := r.withPrograms()
	for _, directory := range directories {
		// The programs of a managed workspace go by its path on this node.
		i := slices.IndexFunc(running, func(local string) bool { return workspace.SameDirectory(local, directory) })
		if i < 0 {
			continue
		}
		used, err := r.hasSession(directory)
		if used {
			continue
		}
		released := false
		if err == nil {
			released = r.release(running[i])
		}
		if !released {
			r.checkLater(directory)
		}
	}
}

func (r *Releaser) hasSession(directory string) (found bool, err error) {
	err = r.store.List(persistence.ListQuery{Scope: store.InDirectory(directory)}, func(session.Info) bool {
		found = true
		return false
	})
	return found, err
}

func (r *Releaser) releaseRemoved(ctx context.Context) {
	for _, directory := range r.withPrograms() {
		if ctx.Err() != nil {
			return
		}
		_, err := workspace.Lookup(directory, func() (fs.FileInfo, error) { return os.Stat(directory) })
		if errors.Is(err, fs.ErrNotExist) {
			r.release(directory) // If something goes on running, the next poll tries again.
		}
	}
}

// release reports whether all of the directory's programs have stopped.
func (r *Releaser) release(directory string) bool {
	all := true
	for _, p := range r.programs {
		stopped := p.Release(directory)
		all = all && stopped
	}
	return all
}
