package profile

import (
	"errors"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/workspace"
)

const (
	// freshFor is how long what was read from files is used without looking again.
	freshFor = 2 * time.Second
	// rereadAfter is shorter, so that what Load returns stays fresh for a while.
	rereadAfter = 1500 * time.Millisecond
	// maxCached is how many directories' profiles are kept.
	maxCached = 1024
)

// Loader loads profiles. It is safe for concurrent use.
type Loader struct {
	cfg *config.Config
	log *zap.Logger

	// host holds the files outside workspaces, which all profiles share.
	host cell[*scan]

	mu    sync.RWMutex
	cache map[string]*cell[*Profile]
}

// NewLoader returns a loader that logs each warning about a file once.
func NewLoader(cfg *config.Config, log *zap.Logger) *Loader {
	if log == nil {
		log = zap.NewNop()
	}
	return &Loader{cfg: cfg, log: log, cache: map[string]*cell[*Profile]{}}
}

// Load returns the profile of a directory, as its files were within the last two
// seconds. It returns the same pointer while nothing has changed. Its errors are
// those of [workspace.Resolve].
func (l *Loader) Load(directory string) (*Profile, error) {
	c := l.cell(directory)
	if p, ok := c.within(rereadAfter); ok && len(p.problems) == 0 {
		return p, nil
	} else if ok {
		l.Expire(directory) // Whoever has mended a file tries again at once.
	}
	p, err := workspace.Lookup(directory, func() (*Profile, error) {
		return c.get(l.log, func() (*Profile, []string, error) { return l.read(directory) })
	})
	if err != nil && !errors.Is(err, workspace.ErrHung) {
		// Clients choose these keys, and the directory may be there a moment later.
		l.mu.Lock()
		delete(l.cache, directory)
		l.mu.Unlock()
	}
	return p, err
}

func (l *Loader) read(directory string) (*Profile, []string, error) {
	loc, err := workspace.ResolveUnbounded(directory)
	if err != nil {
		return nil, nil, err
	}
	host, _ := l.host.get(l.log, func() (*scan, []string, error) {
		s := scanHost(l.cfg)
		return s, s.warnings, nil
	})
	p, warnings := build(l.cfg, host, loc)
	return p, warnings, nil
}

// Cached returns the profile that was last loaded for a directory, or nil, and
// whether it is still fresh. It touches no file and never waits for one.
func (l *Loader) Cached(directory string) (p *Profile, fresh bool) {
	l.mu.RLock()
	c := l.cache[directory]
	l.mu.RUnlock()
	if c == nil {
		return nil, false
	}
	return c.within(freshFor)
}

// Expire makes the next [Loader.Load] of a directory look at the files.
func (l *Loader) Expire(directory string) {
	expired := new(time.Now())
	l.host.expired.Store(expired)
	l.cell(directory).expired.Store(expired)
}

func (l *Loader) cell(directory string) *cell[*Profile] {
	l.mu.RLock()
	c := l.cache[directory]
	l.mu.RUnlock()
	if c != nil {
		return c
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if c = l.cache[directory]; c != nil {
		return c
	}
	for other := range l.cache {
		if len(l.cache) < maxCached {
			break
		}
		delete(l.cache, other)
	}
	c = new(cell[*Profile])
	l.cache[directory] = c
	return c
}

// A cell holds a value that is read from files.
type cell[T any] struct {
	latest atomic.Pointer[reading[T]]
	// expired outdates the readings that began before it.
	expired atomic.Pointer[time.Time]

	mu       sync.Mutex // held while the files are read
	warnings []string   // sorted
}

type reading[T any] struct {
	value T
	began time.Time
}

// within returns the latest value, and whether it is younger than age.
func (c *cell[T]) within(age time.Duration) (value T, ok bool) {
	latest := c.latest.Load()
	if latest == nil {
		return value, false
	}
	if expired := c.expired.Load(); expired != nil && !latest.began.After(*expired) {
		return latest.value, false
	}
	return latest.value, time.Since(latest.began) < age
}

// get returns the value, after reading it again if it is due. It keeps an equal
// value, and logs only the warnings that the last read did not give.
func (c *cell[T]) get(log *zap.Logger, read func() (T, []string, error)) (T, error) {
	asked := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	// Waiting for a slow read does not make its result too old.
	old, ok := c.within(rereadAfter + time.Since(asked))
	if ok {
		return old, nil
	}
	began := time.Now()
	value, warnings, err := read()
	if err != nil {
		return value, err
	}
	warnings = slices.Compact(slices.Sorted(slices.Values(warnings)))
	for _, warning := range warnings {
		if _, logged := slices.BinarySearch(c.warnings, warning); !logged {
			log.Warn("config file", zap.String("warning", warning))
		}
	}
	if reflect.DeepEqual(value, old) {
		value = old
	}
	c.latest.Store(&reading[T]{value, began})
	c.warnings = warnings
	return value, nil
}
