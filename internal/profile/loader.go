package profile

import (
	"reflect"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/workspace"
)

const (
	// freshFor is how long what was read from files is used without looking again.
	freshFor = 2 * time.Second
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

// Load returns the profile of a directory. It looks at the files at most every
// two seconds, and returns the same pointer while nothing has changed. Its
// errors are those of [workspace.Resolve].
func (l *Loader) Load(directory string) (*Profile, error) {
	now := time.Now()
	p, err := l.cell(directory).get(now, l.log, func() (*Profile, []string, error) {
		loc, err := workspace.Resolve(directory)
		if err != nil {
			return nil, nil, err
		}
		host, _ := l.host.get(now, l.log, func() (*scan, []string, error) {
			s := scanHost(l.cfg)
			return s, s.warnings, nil
		})
		p, warnings := build(l.cfg, host, loc)
		return p, warnings, nil
	})
	if err != nil {
		// Clients choose these keys, and the directory may be there a moment later.
		l.mu.Lock()
		delete(l.cache, directory)
		l.mu.Unlock()
	}
	return p, err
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
	mu       sync.Mutex
	value    T
	expires  time.Time
	warnings []string // sorted
}

// get returns the value, after reading it again if it has expired. It keeps an
// equal value, and logs only the warnings that the last read did not give.
func (c *cell[T]) get(now time.Time, log *zap.Logger, read func() (T, []string, error)) (T, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now.Before(c.expires) {
		return c.value, nil
	}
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
	if !reflect.DeepEqual(value, c.value) {
		c.value = value
	}
	c.expires, c.warnings = now.Add(freshFor), warnings
	return c.value, nil
}
