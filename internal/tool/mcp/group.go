package mcp

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/identity"
)

// A serverGroup holds the servers of one user in one directory.
type serverGroup struct {
	scope      identity.Scope
	servers    map[string]*server
	overrides  map[string]*Config // made at run time; nil removes a configured server
	overridden time.Time          // when overrides last changed

	tools   []Tool
	version uint64 // zero while tools is out of date
}

// useAndWait calls use, and then waits for each server's first attempt to connect. It
// releases p.mu while it waits.
func (p *Pool) useAndWait(ctx context.Context, at identity.Scope, configured map[string]Config) *serverGroup {
	group := p.use(at, configured)
	if group == nil {
		return nil
	}
	var starting []*server
	for _, s := range group.servers {
		if !s.tried {
			starting = append(starting, s)
		}
	}
	for _, s := range starting {
		s.await(ctx, s.created.Add(s.config.Startup), func() bool { return s.tried })
	}
	return group
}

// use makes a scope's servers match their configuration, and keeps them
// running. It returns nil if the scope has never had any.
func (p *Pool) use(at identity.Scope, configured map[string]Config) *serverGroup {
	if p.closed {
		return nil
	}
	if len(configured) == 0 && p.groups[at] == nil {
		return nil
	}
	group := p.groupFor(at)
	for name, c := range configured {
		_, overridden := group.overrides[name]
		if !overridden && !group.has(name, c) {
			p.replace(group, name, c)
		}
	}
	for name, s := range group.servers {
		if _, ok := configured[name]; ok || group.overrides[name] != nil {
			s.wake()
		} else {
			group.drop(name)
		}
	}
	return group
}

// groupFor returns the group of a scope, and creates it if there is none. At the limit it
// first evicts groups that have no overrides and no running server.
func (p *Pool) groupFor(at identity.Scope) *serverGroup {
	if group := p.groups[at]; group != nil {
		return group
	}
	for _, group := range p.groups {
		if len(p.groups) < p.limits.directories {
			break
		}
		if len(group.overrides) == 0 && !slices.ContainsFunc(group.sorted(), (*server).awake) {
			p.forget(group)
		}
	}
	group := &serverGroup{scope: at, servers: map[string]*server{}, overrides: map[string]*Config{}}
	p.groups[at] = group
	return group
}

func (p *Pool) forget(group *serverGroup) {
	for name := range group.servers {
		group.drop(name)
	}
	delete(p.groups, group.scope)
}

func (p *Pool) replace(group *serverGroup, name string, c Config) *server {
	s := newServer(p, group, name, c)
	if old := group.servers[name]; old != nil {
		s.stopped = old.stopped // It may hold a port or a lock that s needs.
		group.drop(name)
	}
	group.servers[name] = s
	return s
}

// has reports whether the group has a server with this name and configuration, which
// came from where the name's server now does.
func (group *serverGroup) has(name string, c Config) bool {
	s := group.servers[name]
	return s != nil && s.added == (group.overrides[name] != nil) && s.config.equal(c.withDefaults())
}

func (group *serverGroup) drop(name string) {
	if s := group.servers[name]; s != nil {
		s.retire()
		delete(group.servers, name)
		group.version = 0
	}
}

func (group *serverGroup) sorted() []*server {
	if group == nil {
		return nil
	}
	return slices.SortedFunc(maps.Values(group.servers), func(a, b *server) int { return cmp.Compare(a.name, b.name) })
}
