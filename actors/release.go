package actors

import (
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
	// releaseDelay lets a directory's plugins hear that its last session has gone.
	releaseDelay = time.Second
	// removalPoll is how often the directories that have processes are looked for.
	removalPoll = 5 * time.Second
)

// departures holds the directories that a session has left, by deletion or by a move.
type departures struct {
	directories sync.Map // as a set
	noted       await.Flag
}

func (d *departures) note(directory string) {
	d.directories.Store(directory, nil)
	d.noted.Raise()
}

// noteEvents takes those of a session on this node.
func (d *departures) noteEvents(events []session.Event) {
	for _, e := range events {
		switch data := e.Data.(type) {
		case session.Deleted:
			d.note(e.Directory)
		case session.Switched:
			if data.To.Location != nil {
				d.note(e.Directory)
			}
		}
	}
}

// noteChange takes any node's commit, since each node has processes of its own.
func (d *departures) noteChange(change port.Change) {
	before := store.Directory(change.Scopes)
	moved := change.Listing != nil && store.Directory(change.Listing.Scopes) != before
	if before != "" && (change.Erased || moved) {
		d.note(before)
	}
}

func (d *departures) take() (directories []string) {
	for directory := range d.directories.Range {
		d.directories.Delete(directory)
		directories = append(directories, directory.(string))
	}
	return directories
}

// releaseDirectories stops the plugins and the MCP servers of each directory that has
// lost its last session, or has itself been removed.
func (h *Host) releaseDirectories() {
	poll := time.NewTicker(removalPoll)
	defer poll.Stop()
	for {
		select {
		case <-h.life.Done():
			return
		case <-poll.C:
			h.releaseRemoved()
		case <-h.departures.noted:
			directories := h.departures.take()
			if await.Sleep(h.life, releaseDelay) {
				h.releaseUnused(directories)
			}
		}
	}
}

func (h *Host) directoriesWithProcesses() []string {
	all := slices.Concat(h.offer.Plugins.Directories(), h.offer.MCP.Directories())
	slices.Sort(all)
	return slices.Compact(all)
}

func (h *Host) releaseUnused(directories []string) {
	loaded := h.directoriesWithProcesses()
	for _, directory := range directories {
		if _, found := slices.BinarySearch(loaded, directory); !found {
			continue
		}
		used := false
		err := h.store.List(persistence.ListQuery{Scope: store.InDirectory(directory)}, func(session.Info) bool {
			used = true
			return false
		})
		if used {
			continue
		}
		if err != nil || !h.releaseDirectory(directory) {
			h.departures.note(directory)
		}
	}
}

func (h *Host) releaseRemoved() {
	for _, directory := range h.directoriesWithProcesses() {
		if h.closed() {
			return
		}
		_, err := workspace.Lookup(directory, func() (fs.FileInfo, error) { return os.Stat(directory) })
		if errors.Is(err, fs.ErrNotExist) {
			h.releaseDirectory(directory) // The next poll tries again.
		}
	}
}

// releaseDirectory reports false if a call under way has kept something running.
func (h *Host) releaseDirectory(directory string) bool {
	unloaded := h.offer.Plugins.Release(directory)
	stopped := h.offer.MCP.Release(directory)
	return unloaded && stopped
}
