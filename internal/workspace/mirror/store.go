// Package mirror runs git for managed workspaces. It keeps one bare mirror of each repository for
// each user, makes private clones that borrow the mirror's objects, and pushes their work.
//
// It guarantees that:
//
//  1. Only the host's git reaches an origin, from a repository of the host's, and only an origin
//     that the config allows. Once a checkout has been handed out, git runs in it only in its sandbox.
//  2. Credentials in a URL are stored sealed, and reach no clone, argument list or error.
//  3. A mirror loses no sound object until [Store.Sweep] frees it whole. It survives a kill at any
//     point, and what is damaged is fetched again.
//  4. A push creates a branch or fast-forwards it, and can be repeated.
//  5. Every git has a deadline, asks nothing, and ends with the host.
//  6. Users share no mirror. A member's git has either their own credentials or the host's, and
//     with the host's it changes no branch but those that it has made for them.
//
// A caller's mistake is [session.ErrInvalid], a repository that the config does not allow is
// [session.ErrForbidden], and work that cannot be pushed is
// [session.ErrConflict]. What may pass is [session.ErrUnavailable].
package mirror

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/secret"
)

const (
	// Folder holds the mirrors, in the data folder.
	Folder = "mirrors"
	// scratchPrefix begins the folders beside the mirrors that last for one operation.
	scratchPrefix = "tmp-"
	// userSeparator stands before the user's id in a mirror's name.
	userSeparator = "_"
	// maxCheckouts bounds the clones that write their files at once.
	maxCheckouts = 8
)

// Config is what a [Store] needs of the host.
type Config struct {
	// Data is the data folder.
	Data string
	// Allowed lists the URLs, paths and patterns that may be cloned. Nil allows an admin any, and a member none.
	Allowed []string
	// Access returns what a user may use now. If it is nil, all are admins with the host's credentials.
	Access func(user string) (Access, error)
	// Shared, if set, reports whether a member can change files in a folder.
	Shared func(path string) bool
	// Secrets returns the list that redacts a user's output.
	Secrets func(user string) *secret.List
	Sealer  *secret.Sealer
	// Room, if set, fails while the disk is too full. A fetch then stops.
	Room func() error
}

// A Store is the mirrors of one node. It is safe for concurrent use.
type Store struct {
	config    Config
	dir       string
	checkouts await.Semaphore

	mu    sync.Mutex
	inUse map[string]*mirror
}

// New returns the store of a data folder. It touches no file.
func New(config Config) *Store {
	if config.Access == nil {
		config.Access = func(string) (Access, error) { return Access{HostKeys: true}, nil }
	}
	if config.Shared == nil {
		config.Shared = func(string) bool { return false }
	}
	return &Store{
		config:    config,
		dir:       filepath.Join(config.Data, Folder),
		checkouts: make(await.Semaphore, maxCheckouts),
		inUse:     map[string]*mirror{},
	}
}

// Objects returns the folder whose objects the clones of repo borrow. Commands must be able to
// read it, and never to write it.
func (s *Store) Objects(repo Repository) string { return filepath.Join(s.dir, repo.Key(), "objects") }

// use returns the mirror of this name, which may not exist yet. No sweep takes it before release is called.
func (s *Store) use(name string) (m *mirror, release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m = s.inUse[name]
	if m == nil {
		m = &mirror{gitDir: gitDir(filepath.Join(s.dir, name)), room: s.config.Room, writer: make(await.Semaphore, 1)}
		s.inUse[name] = m
	}
	m.users++
	return m, func() {
		now := time.Now()
		_ = os.Chtimes(m.path(), now, now) // At worst the mirror is freed early.
		s.mu.Lock()
		defer s.mu.Unlock()
		m.users--
		if m.users == 0 {
			delete(s.inUse, name)
		}
	}
}

// Ownerless reports whether the mirror with this key is that of a user who has been removed.
func (s *Store) Ownerless(key string) bool {
	_, user, found := strings.Cut(key, userSeparator)
	if !found {
		return false
	}
	_, err := s.config.Access(user)
	return errors.Is(err, session.ErrForbidden)
}

// Sweep frees what crashes have left, and the mirrors that are ownerless or have not been used for a while.
// keep must have the repository of every workspace that still needs its mirror.
func (s *Store) Sweep(keep []Repository, unusedFor time.Duration) error {
	entries, err := os.ReadDir(s.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		name := entry.Name()
		switch {
		case slices.ContainsFunc(keep, func(r Repository) bool { return r.Key() == name }):
		case strings.HasPrefix(name, scratchPrefix), s.Ownerless(name):
			err = errors.Join(err, s.free(name, 0))
		default:
			err = errors.Join(err, s.free(name, unusedFor))
		}
	}
	return err
}

// free renames a folder before it removes it, so that nobody finds half a mirror.
func (s *Store) free(name string, unusedFor time.Duration) error {
	path, trash := filepath.Join(s.dir, name), filepath.Join(s.dir, scratchPrefix+rand.Text())
	s.mu.Lock()
	info, err := os.Lstat(path)
	if err != nil || s.inUse[name] != nil || time.Since(info.ModTime()) < unusedFor {
		s.mu.Unlock()
		return nil //nolint:nilerr // What has gone needs no freeing.
	}
	err = os.Rename(path, trash)
	s.mu.Unlock()
	return errors.Join(err, os.RemoveAll(trash))
}
