package mcp

import (
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
)

// trust says who must be kept from what, when a server runs for its user.
type trust int

const (
	// forAdmin is any server of an admin's.
	forAdmin trust = iota
	// forMember is a configured server of a member's, who must not learn its secrets.
	forMember
	// fromMember is a server that a member has added. It must reach nothing that they cannot.
	fromMember
)

// begin returns the trust for a new connection, and notes it for [Pool.Review].
func (s *server) begin() trust {
	t := s.trust()
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.began = &t
	return t
}

// trust may look the user up, so the caller does not hold the pool's lock.
func (s *server) trust() trust {
	switch {
	case !s.pool.options.IsMember(s.group.scope.User):
		return forAdmin
	case s.added:
		return fromMember
	}
	return forMember
}

// withoutSecrets redacts a result for a member, since a tool may show its server's environment.
func (s *server) withoutSecrets(t trust, result session.Result) session.Result {
	if t != forMember {
		return result
	}
	for i, text := range result.Output {
		result.Output[i] = redact(text, s.config.Secrets)
	}
	if result.Failure != nil {
		result.Failure.Message = redact(result.Failure.Message, s.config.Secrets)
	}
	return result
}

// Review follows a change in the users' rights. It stops the servers of each scope that is no longer
// allowed, and those that were started for another role, even during a call. Their next use starts them anew.
func (p *Pool) Review(allowed func(identity.Scope) bool) {
	for _, s := range p.awakeForUsers() {
		stop := !allowed(s.group.scope)
		now := s.trust()
		p.mu.Lock()
		if stop || (s.began != nil && *s.began != now) {
			s.sleep()
		}
		p.mu.Unlock()
	}
}

// awakeForUsers returns the servers that are awake, except the built-in admin's.
func (p *Pool) awakeForUsers() (servers []*server) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for at, group := range p.groups {
		for _, s := range group.servers {
			if at.User != "" && s.awake() {
				servers = append(servers, s)
			}
		}
	}
	return servers
}

// StopUser stops all of a user's servers, and forgets those that they have added.
func (p *Pool) StopUser(user string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for at, group := range p.groups {
		if at.User == user {
			p.forget(group)
		}
	}
}
