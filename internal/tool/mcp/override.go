package mcp

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/troupe/troupe/internal/identity"
)

// Overrides are the changes that were made to one scope's servers at run time.
type Overrides struct {
	identity.Scope
	// Servers has nil for a configured server that was removed.
	Servers map[string]*Config
	Changed time.Time
}

// Add starts a server for a scope, in place of any of that name, until the
// host ends. It fails if there are too many such servers.
func (p *Pool) Add(at identity.Scope, name string, c Config) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return errors.New("the host is shutting down")
	}
	if err := p.checkRoom(at, name); err != nil {
		return err
	}
	group := p.groupFor(at)
	group.overrides[name] = &c
	group.overridden = time.Now()
	p.replace(group, name, c).wake()
	return nil
}

// checkRoom says why a scope may not override one more server, or returns nil. A scope with
// overrides is never evicted from the pool, so they need limits. Each user has their own.
func (p *Pool) checkRoom(at identity.Scope, name string) error {
	var here map[string]*Config
	if group := p.groups[at]; group != nil {
		here = group.overrides
	}
	if _, known := here[name]; known {
		return nil
	}
	directories, overrides := 0, len(here)
	for other, group := range p.groups {
		if other.User == at.User && other != at && len(group.overrides) > 0 {
			directories++
			overrides += len(group.overrides)
		}
	}
	switch {
	case at.User != "" && overrides >= p.limits.added:
		return fmt.Errorf("a user can add or remove at most %d MCP servers at run time, in all directories", p.limits.added)
	case directories >= p.limits.directories:
		return fmt.Errorf("at most %d directories can have MCP servers added at run time", p.limits.directories)
	case len(here) >= p.limits.added:
		return fmt.Errorf("a directory can have at most %d MCP servers added at run time", p.limits.added)
	}
	return nil
}

// Remove stops a server of a scope until the host ends or it is added again.
// It reports whether there was one.
func (p *Pool) Remove(at identity.Scope, name string, configured map[string]Config) (found bool, err error) {
	p.mu.Lock()
	_, inConfig := configured[name]
	if err := p.checkRoom(at, name); inConfig && at.User != "" && err != nil {
		p.mu.Unlock()
		return false, err
	}
	found = inConfig
	if group := p.groups[at]; group != nil {
		if c, overridden := group.overrides[name]; overridden {
			found = c != nil
		}
		delete(group.overrides, name)
		group.drop(name)
	}
	if inConfig {
		p.groupFor(at).overrides[name] = nil
	}
	if found {
		p.groupFor(at).overridden = time.Now()
	}
	p.mu.Unlock()
	if found {
		p.options.OnChange(at, name)
	}
	return found, nil
}

// Overrides returns the overrides of every scope, for another node to [Pool.Adopt].
func (p *Pool) Overrides() (all []Overrides) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for at, group := range p.groups {
		if !group.overridden.IsZero() {
			all = append(all, Overrides{Scope: at, Servers: maps.Clone(group.overrides), Changed: group.overridden})
		}
	}
	return all
}

// Adopt replaces a scope's overrides by another node's, if those are newer. The
// servers start when the directory is next used.
func (p *Pool) Adopt(theirs Overrides) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return
	}
	group := p.groupFor(theirs.Scope)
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
