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
	at := p.place(directory)
	if _, known := at.overrides[name]; !known && len(at.overrides) >= p.limits.added {
		return fmt.Errorf("a directory can have at most %d MCP servers added at run time", p.limits.added)
	}
	at.overrides[name], at.overridden = &c, time.Now()
	p.replace(at, name, c).wake()
	return nil
}

// mayOverride bounds the directories with overrides, which are never forgotten.
func (p *Pool) mayOverride(directory string) bool {
	others := 0
	for _, at := range p.places {
		if len(at.overrides) > 0 && at.directory != directory {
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
	if at := p.places[directory]; at != nil {
		if c, overridden := at.overrides[name]; overridden {
			found = c != nil
		}
		delete(at.overrides, name)
		at.drop(name)
	}
	if inConfig {
		p.place(directory).overrides[name] = nil
	}
	if found {
		p.place(directory).overridden = time.Now()
	}
	p.mu.Unlock()
	if found {
		p.options.OnChange(directory, name)
	}
	return found
}

// Overrides returns those of every directory, for another node to [Pool.Adopt].
func (p *Pool) Overrides() map[string]Overrides {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := map[string]Overrides{}
	for directory, at := range p.places {
		if !at.overridden.IsZero() {
			all[directory] = Overrides{Servers: maps.Clone(at.overrides), Changed: at.overridden}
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
	at := p.place(directory)
	if !theirs.Changed.After(at.overridden) {
		return
	}
	for name := range at.overrides {
		if _, kept := theirs.Servers[name]; !kept {
			delete(at.overrides, name)
			at.drop(name)
		}
	}
	for name, c := range theirs.Servers {
		at.overrides[name] = c
		if c == nil {
			at.drop(name)
		} else if s := at.servers[name]; s == nil || !s.config.equal(c.withDefaults()) {
			p.replace(at, name, *c)
		}
	}
	at.overridden = theirs.Changed
}
