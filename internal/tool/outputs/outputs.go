// Package outputs keeps the whole of the output that a tool's result has no room for, in
// files that the model can read and search. It alone knows where those are.
//
// It guarantees that only the host's user can open them, that they hold no secret, and that
// they stay within [maxFileBytes] each and [maxTotalBytes] in all, and off the disk's last free
// space. The files are a convenience of one node: they are not synced, replicated or backed up,
// and the oldest go first.
package outputs

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/secret"
)

// rootName is the store's folder in the data folder. It is not a name that a project would use.
const rootName = "kept-output"

const (
	maxFileBytes  = 128 << 20
	maxTotalBytes = 1 << 30
	maxFiles      = 10_000
	maxAge        = 7 * 24 * time.Hour
	// headroom is left free beyond limits.min_free_bytes, so that output never makes the host refuse work.
	headroom   = 32 << 20
	sweepPause = time.Hour
)

// Options are what a [Store] needs. Every field is required.
type Options struct {
	DataDir string
	Secrets *secret.List
	// FreeBytes returns the free space on the data folder's disk.
	FreeBytes    func() (uint64, error)
	MinFreeBytes int64
	// Deleted reports whether a session is known to be gone.
	Deleted func(session string) bool
	// Ancestors returns a session's parent, that one's parent, and so on.
	Ancestors func(session string) []string
	Clock     clock.Clock
}

// Store holds the output of all of a host's sessions. It is safe for concurrent use.
type Store struct {
	options Options
	root    string
	limits  limits

	mu sync.Mutex
	// files is oldest first, and total their bytes. Both are read from the disk on first use.
	files  []*entry
	total  int64
	loaded bool
}

type limits struct {
	fileBytes, totalBytes int64
	files                 int
}

// entry is a file on the disk.
type entry struct {
	session, path string
	size          int64
	modified      time.Time
	// open protects a file that is being written from removal, unless its session is deleted.
	open    bool
	removed bool
}

// New returns a store. It touches no file.
func New(o Options) *Store {
	return &Store{
		options: o,
		root:    filepath.Join(o.DataDir, rootName),
		limits:  limits{fileBytes: maxFileBytes, totalBytes: maxTotalBytes, files: maxFiles},
	}
}

// Forget removes a session's files.
func (s *Store) Forget(session string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := os.RemoveAll(s.Folder(session).Path()); err == nil { // Otherwise a sweep tries again.
		s.removeFunc(func(e *entry) bool { return e.session == session })
	}
}

// Run sweeps now and then, until ctx ends.
func (s *Store) Run(ctx context.Context) {
	for ctx.Err() == nil {
		s.sweep()
		_ = clock.Sleep(ctx, s.options.Clock, sweepPause) // The loop checks ctx.
	}
}

// sweep removes the files that are too old or in the way, and those of sessions that another node has deleted.
func (s *Store) sweep() {
	folders, _ := os.ReadDir(s.root) // There is none until some output is long.
	for _, folder := range folders {
		if s.options.Deleted(folder.Name()) {
			s.Forget(folder.Name())
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.load()
	oldest := s.options.Clock.Now().Add(-maxAge)
	s.removeFunc(func(e *entry) bool { return !e.open && e.modified.Before(oldest) })
	_ = s.makeRoom(0, 0) // Others may have filled the disk. What is open has to stay.
}

// load finds the files that an earlier host has left.
func (s *Store) load() {
	if s.loaded {
		return
	}
	s.loaded = true
	_ = filepath.WalkDir(s.root, func(path string, d fs.DirEntry, err error) error {
		if err != nil || !d.Type().IsRegular() {
			return nil //nolint:nilerr // What cannot be listed cannot be removed either.
		}
		if info, err := d.Info(); err == nil {
			session := filepath.Base(filepath.Dir(path))
			s.files = append(s.files, &entry{session: session, path: path, size: info.Size(), modified: info.ModTime()})
			s.total += info.Size()
		}
		return nil
	})
	slices.SortFunc(s.files, func(a, b *entry) int { return a.modified.Compare(b.modified) })
}

func (s *Store) removeFunc(unwanted func(*entry) bool) {
	for _, e := range s.files {
		if unwanted(e) {
			s.remove(e)
		}
	}
	s.files = slices.DeleteFunc(s.files, func(e *entry) bool { return e.removed })
}

// remove takes e off the disk and the total. The caller takes it out of s.files.
func (s *Store) remove(e *entry) {
	_ = os.Remove(e.path)               // It may be gone already.
	_ = os.Remove(filepath.Dir(e.path)) // This fails unless the folder is empty.
	s.total -= e.size
	e.removed = true
}

// The reasons for which output is not kept.
var (
	errFull    = errors.New("the host's room for output is used up")
	errDisk    = errors.New("the host's disk is nearly full")
	errRemoved = errors.New("the file was removed")
)

// makeRoom removes the oldest files until so many more bytes and files fit.
func (s *Store) makeRoom(bytes int64, files int) error {
	for {
		err := s.checkRoom(bytes, files)
		if err == nil {
			return nil
		}
		i := slices.IndexFunc(s.files, func(e *entry) bool { return !e.open })
		if i < 0 {
			return err
		}
		s.remove(s.files[i])
		s.files = slices.Delete(s.files, i, i+1)
	}
}

func (s *Store) checkRoom(bytes int64, files int) error {
	if s.total+bytes > s.limits.totalBytes || len(s.files)+files > s.limits.files {
		return errFull
	}
	free, err := s.options.FreeBytes()
	if err == nil && int64(free)-bytes < s.options.MinFreeBytes+headroom {
		return errDisk
	}
	return nil
}

// resize counts e as having the given size, if there is room.
func (s *Store) resize(e *entry, size int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.removed {
		return errRemoved
	}
	if size > e.size {
		if err := s.makeRoom(size-e.size, 0); err != nil {
			return err
		}
	}
	s.total += size - e.size
	e.size = size
	return nil
}

// finish notes that e is no longer written.
func (s *Store) finish(e *entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e.open = false
	e.modified = s.options.Clock.Now()
}
