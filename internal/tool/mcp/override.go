package mcp

import (
	"errors"
	"fmt"
	"maps"
	"time"
)

// Overrides are the changes that were made to one directory's servers at run time.
type Overrides struct {
	// Servers has nil for a configured server that was removed.
	Servers map[string]*Config
	Changed time.Time
}

// Add starts a server for directory, in place of any of that name, until the
// host ends. It fails if there are too many such servers.
func (p *Pool) Add(directory, name string, c Config) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return errors.New("the host is shutting down")
	}
	if !p.mayOverride(directory) {
		return fmt.Errorf("at most %d directories can have MCP servers added at run time", p.limits.directories)
	}
	group := p.groupFor(directory)
	if _, known := group.overrides[name]; !known && len(group.overrides) >= p.limits.added {
		return fmt.Errorf("a directory can have at most %d MCP servers added at run time", p.limits.added)
	}
	group.overrides[name] = &c
	group.overridden = time.Now()
	p.replace(group, name, c).wake()
	return nil
}

// mayOverride reports whether directory may get overrides. A directory that has some is
// never evicted from the pool, so their number needs a limit.
func (p *Pool) mayOverride(directory string) bool {
	others := 0
	for _, group := range p.groups {
		if len(group.overrides) > 0 && group.directory != directory {
			others++
		}
	}
	return others < p.limits.directories
}

// Remove stops a server of directory until the host ends or it is added again.
// It reports whether there was one.
func (p *Pool) Remove(directory, name string, configured map[string]Config) bool {
	p.mu.Lock()
	_, inConfig := configured[name]
	found := inConfig
	if group := p.groups[directory]; group != nil {
		if c, overridden := group.overrides[name]; overridden {
			found = c != nil
		}
		delete(group.overrides, name)
		group.drop(name)
	}
	if inConfig {
		p.groupFor(directory).overrides[name] = nil
	}
	if found {
		p.groupFor(directory).overridden = time.Now()
	}
	p.mu.Unlock()
	if found {
		p.options.OnChange(directory, name)
	}
	return found
}

// Overrides returns the overrides of every directory, for another node to [Pool.Adopt].
func (p *Pool) Overrides() map[string]Overrides {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := map[string]Overrides{}
	for directory, group := range p.groups {
		if !group.overridden.IsZero() {
			all[directory] = Overrides{Servers: maps.Clone(group.overrides), Changed: group.overridden}
		}
	}
	return all
}

// Adopt replaces a directory's overrides by another node's, if those are newer. The
// servers start when the directory is next used.
func (p *Pool) Adopt(directory string, theirs Overrides) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return
	}
	group := p.groupFor(directory)
	if !theirs.Changed.After(group.overridden) {
		return
	}
	for name := range group.overrides {
		if _, kept := theirs.Servers[name]; !kept {
			delete(group.overrides, name)
			group.drop(name)
		}
	}
	for name, c := range theirs.Servers {
		group.overrides[name] = c
		if c == nil {
			group.drop(name)
		} else if !group.has(name, *c) {
			p.replace(group, name, *c)
		}
	}
	group.overridden = theirs.Changed
}
