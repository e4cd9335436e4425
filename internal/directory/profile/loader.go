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

// Loader loads profiles. It is safe for concurrent use.
type Loader struct {
	// Sandboxes confines nothing, unless it is set before the first Load.
	Sandboxes Sandboxes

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
	return &Loader{Sandboxes: unconfined{}, cfg: cfg, log: log, cache: map[identity.Scope]*cacheEntry[*Profile]{}}
}

// Load returns a user's profile of a directory, as its files were within the last two
// seconds. It returns the same pointer while nothing has changed. Its errors are
// those of [workspace.Resolve].
func (l *Loader) Load(at identity.Scope) (*Profile, error) {
	c := l.entry(at)
	if p, fresh := c.within(rereadAfter); fresh {
		if len(p.problems) == 0 {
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
	loc, err := workspace.ResolveUnbounded(at.Directory)
	if err != nil {
		return nil, nil, err
	}
	host, _ := l.host.get(l.log, func() (*scan, []string, error) {
		s := scanHost(l.cfg, l.Sandboxes)
		return s, s.warnings, nil
	})
	p, warnings := build(l.cfg, l.Sandboxes, host, at.User, loc)
	return p, warnings, nil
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
	return c.within(freshFor)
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
