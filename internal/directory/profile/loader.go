package profile

import (
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/workspace"
)

const (
	// freshFor is how long a profile may be used before its files must be read again.
	freshFor = 2 * time.Second
	// rereadAfter is shorter, so that what Load returns stays fresh for a while.
	rereadAfter = 1500 * time.Millisecond
	// maxCached is how many directories' profiles are kept.
	maxCached = 1024
)

// Nowhere is the directory of a member who has none. Its profile has only what the host offers everywhere.
const Nowhere = "/"

// Loader loads profiles. It is safe for concurrent use.
type Loader struct {
	// Sandboxes returns a user's, and must not block. They confine nothing, unless it is set before the first Load.
	Sandboxes func(user string) Sandboxes

	cfg *config.Config
	log *zap.Logger

	// host holds the files outside workspaces, which all profiles share.
	host cacheEntry[*scan]

	mu    sync.RWMutex
	cache map[identity.Scope]*cacheEntry[*Profile]
}

// NewLoader returns a loader that logs each warning about a file once.
func NewLoader(cfg *config.Config, log *zap.Logger) *Loader {
	if log == nil {
		log = zap.NewNop()
	}
	none := func(string) Sandboxes { return unconfined{cfg} }
	return &Loader{Sandboxes: none, cfg: cfg, log: log, cache: map[identity.Scope]*cacheEntry[*Profile]{}}
}

// Load returns a user's profile of a directory, as its files were within the last two
// seconds. It returns the same pointer while nothing has changed. Its errors are
// those of [workspace.Resolve]. A member's profile trusts no file, and has none that is not the member's.
func (l *Loader) Load(at identity.Scope) (*Profile, error) {
	c := l.entry(at)
	if p, fresh := c.within(rereadAfter); fresh {
		if len(p.problems) == 0 && !l.roleChanged(p) {
			return p, nil
		}
		// Someone who has just fixed a broken file retries at once, so do not serve the cached error.
		l.Expire(at)
	}
	p, err := workspace.Lookup(at.Directory, func() (*Profile, error) {
		return c.get(l.log, func() (*Profile, []string, error) { return l.read(at) })
	})
	if err != nil && !errors.Is(err, workspace.ErrHung) {
		// Do not keep an entry for a bad directory: clients choose the keys, and it may exist soon.
		l.mu.Lock()
		delete(l.cache, at)
		l.mu.Unlock()
	}
	return p, err
}

func (l *Loader) read(at identity.Scope) (*Profile, []string, error) {
	sandboxes := l.Sandboxes(at.User)
	loc, err := locate(sandboxes, at.Directory)
	if err != nil {
		return nil, nil, err
	}
	host, _ := l.host.get(l.log, func() (*scan, []string, error) {
		s := scanHost(l.cfg, l.Sandboxes(""))
		return s, s.warnings, nil
	})
	p, warnings := build(l.cfg, sandboxes, host, at.User, loc)
	return p, warnings, nil
}

func locate(sandboxes Sandboxes, directory string) (workspace.Location, error) {
	if directory == Nowhere && sandboxes.Member() != "" {
		return workspace.Location{Directory: Nowhere, Root: Nowhere}, nil
	}
	return sandboxes.Locate(directory)
}

// roleChanged reports whether a profile was made for an admin who is now a member, or the reverse.
func (l *Loader) roleChanged(p *Profile) bool {
	return p.User != "" && p.sandboxes.Member() != l.Sandboxes(p.User).Member()
}

// Cached returns the profile that was last loaded for a directory, or nil, and
// whether it is still fresh. It touches no file and never waits for one.
func (l *Loader) Cached(at identity.Scope) (p *Profile, fresh bool) {
	l.mu.RLock()
	c := l.cache[at]
	l.mu.RUnlock()
	if c == nil {
		return nil, false
	}
	p, fresh = c.within(freshFor)
	return p, fresh && !l.roleChanged(p)
}

// Expire makes the next [Loader.Load] of a directory look at the files.
func (l *Loader) Expire(at identity.Scope) {
	expired := new(time.Now())
	l.host.expired.Store(expired)
	l.entry(at).expired.Store(expired)
}

// entry returns the cache entry of a directory, and creates it if needed.
func (l *Loader) entry(at identity.Scope) *cacheEntry[*Profile] {
	l.mu.RLock()
	c := l.cache[at]
	l.mu.RUnlock()
	if c != nil {
		return c
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := l.cache[at]; c != nil {
		return c
	}
	// Evict arbitrary entries until there is room.
	for other := range l.cache {
		if len(l.cache) < maxCached {
			break
		}
		delete(l.cache, other)
	}
	c = new(cacheEntry[*Profile])
	l.cache[at] = c
	return c
}
