package plugins

import (
	"maps"
	"os"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/workspace"
)

// Files are polled. Unlike the kernel's watches, that finds a file whose folder
// does not exist yet, follows links, and has no limit for many directories to hit.
const (
	pollInterval = 250 * time.Millisecond
	// debounce is how long changed files must rest before they are loaded.
	debounce = 100 * time.Millisecond
	// idleTimeout is how long the plugins of an unused directory stay loaded.
	idleTimeout = time.Hour
)

// stamp changes when a file or a folder's list does. It is zero for a missing one.
type stamp struct {
	modified, size int64
	mode           os.FileMode
}

type stamps map[string]stamp

// stampsOf stats the paths. If the directory's file system hangs, it waits until that
// answers or the location is unloaded.
func (l *Location) stampsOf(paths []string) stamps {
	all, _ := workspace.Read(l.ctx, l.at.Directory, func() (stamps, error) {
		now := make(stamps, len(paths))
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil {
				now[path] = stamp{info.ModTime().UnixNano(), info.Size(), info.Mode()}
			}
		}
		return now, nil
	})
	return all
}

// keepLoaded loads the plugins, follows their files, and unloads them in the end.
func (l *Location) keepLoaded() {
	defer func() {
		l.mu.Lock()
		cleaned := l.unload(0)
		l.mu.Unlock()
		<-cleaned
	}()
	f := &finder{location: l}
	var files []string
	for {
		// Take the stamps before reading the files, so that an edit in between is noticed.
		// A file that is new to the list has no stamp yet, which costs one more search.
		seen := l.stampsOf(files)
		l.mu.Lock()
		base := l.base
		scansRequested := l.scansRequested
		l.mu.Unlock()
		if err := l.reserve(l.manager.scriptsIn(base.Plugins)); err != nil {
			l.cancel(err)
			return
		}
		wanted, scripts := f.find(l.ctx, base.Plugins)
		if l.ctx.Err() != nil {
			return
		}
		l.activate(wanted)
		l.mu.Lock()
		l.scansDone = scansRequested
		if l.catalog.Load() == nil && !l.building {
			l.invalidate() // Even with no plugin enabled, the catalog must say that they have loaded.
		}
		l.broadcast()
		l.mu.Unlock()
		files = nil
		if len(base.Plugins) > 0 {
			files = slices.Concat(scripts, base.PluginSources)
		}
		if changed := l.awaitChange(files, seen); !changed {
			return
		}
	}
}

// awaitChange returns true when the plugins may have changed, and false when they
// are to be unloaded.
func (l *Location) awaitChange(files []string, seen stamps) bool {
	pause := pollInterval
	if len(files) == 0 {
		pause = idleTimeout / 4
	}
	changed := false
	for {
		select {
		case <-l.ctx.Done():
			return false
		case <-l.rescan:
			return true
		case <-l.upkeep:
			l.restartCrashed()
			l.syncGuards()
			continue
		case <-time.After(pause):
		}
		now := l.stampsOf(files)
		switch {
		case len(files) > 0 && !maps.Equal(now, seen):
			seen = now
			changed = true
			pause = debounce
		case changed:
			l.manager.options.Profiles.Expire(l.scope)
			l.refreshProfile()
			return true
		case l.idleFor() >= idleTimeout:
			l.cancel(errReleased)
		}
	}
}
