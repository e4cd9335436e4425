package config

import (
	"fmt"
	"net/textproto"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/secret"
	"github.com/troupe/troupe/internal/tool/mcp"
)

// ParseMCP reads one server's config, as under mcp.servers. References such as
// {env:NAME} stay text. Its error wraps [session.ErrInvalid].
func ParseMCP(data []byte) (mcp.Config, error) {
	n, err := parse("MCP server", data)
	if err != nil {
		return mcp.Config{}, fmt.Errorf("%w: %w", session.ErrInvalid, err)
	}
	r := &reader{literal: true}
	server := r.server(n, mcp.Config{})
	r.refuseDuplicates(n)
	if r.err != nil {
		return mcp.Config{}, fmt.Errorf("%w: %w", session.ErrInvalid, r.err)
	}
	return server, nil
}

// mcp reads the servers, and the timeouts that they share.
func (r *reader) mcp(n *node, timeouts mcp.Config) (map[string]mcp.Config, mcp.Config) {
	var members []*node
	for _, member := range r.members(n) {
		switch member.key {
		case "servers":
			members = append(members, r.members(member)...)
		case "timeout":
			r.mcpTimeouts(member, &timeouts)
		default: // OpenCode 1 has its servers here.
			members = append(members, member)
		}
	}
	servers := map[string]mcp.Config{}
	for _, member := range members {
		r.servers = append(r.servers, r.id(member, member.key))
		if r.object(member) == nil {
			continue
		}
		disabled := r.serverDisabled(member)
		hasDefinition := slices.ContainsFunc(member.children, func(n *node) bool { return !n.read })
		switch {
		case disabled && r.untrusted():
			member.children = nil
			servers[member.key] = mcp.Config{Disabled: true}
		case r.untrusted():
			r.ignoreUntrusted(member)
		case hasDefinition:
			servers[member.key] = r.server(member, timeouts)
		default: // The entry only turns an earlier file's server on or off.
			servers[member.key] = mcp.Config{Disabled: disabled}
		}
	}
	return servers, timeouts
}

func (r *reader) serverDisabled(n *node) bool {
	enabled := true
	r.boolean(n.get("enabled"), &enabled)
	disabled := !enabled
	r.boolean(n.get("disabled"), &disabled)
	return disabled
}

// server reads the definition of an MCP server over s, which holds the default timeouts.
func (r *reader) server(n *node, s mcp.Config) mcp.Config {
	s.Disabled = r.serverDisabled(n)
	r.mcpTimeouts(n.get("timeout"), &s)
	kind := "local"
	if n.byKey["url"] != nil {
		kind = "remote"
	}
	r.choice(n.get("type"), &kind, "local", "remote")
	if kind == "remote" {
		r.remoteServer(n, &s)
	} else {
		r.localServer(n, &s)
	}
	return s
}

// serverText reads a string that the server s cannot work without. A config that is shared
// between machines names variables that some of them lack, so an unset one only disables s.
func (r *reader) serverText(n *node, s *mcp.Config) string {
	v := r.expand(n)
	if v.unset != "" {
		r.warn(n, "the server is disabled: the variable %q is not set", v.unset)
		s.Disabled = true
		return n.literal
	}
	r.noteServerSecrets(s, v.values...)
	return v.text
}

// noteServerSecrets keeps values from members. Any that comes from a reference may be a secret.
func (r *reader) noteServerSecrets(s *mcp.Config, values ...string) {
	for _, value := range values {
		if !r.literal && value != "" && value != r.getenv("HOME") {
			s.Secrets = append(s.Secrets, value)
		}
	}
}

// noteSettingSecrets notes the secrets of a server's variable or header, whose value has been read.
func (r *reader) noteSettingSecrets(s *mcp.Config, n *node, value string) {
	if !secret.IsCredential(n.key) && value == n.literal {
		return
	}
	r.noteServerSecrets(s, value)
	if _, credential, found := strings.Cut(value, " "); found { // What follows "Bearer".
		r.noteServerSecrets(s, credential)
	}
}

func (r *reader) remoteServer(n *node, s *mcp.Config) {
	s.URL = strings.TrimSpace(r.serverText(n.get("url"), s))
	u, err := url.Parse(s.URL)
	valid := err == nil && u.Host != "" && isHTTP(u)
	if s.URL == "" || (!valid && !s.Disabled) {
		r.fail(n, `a remote server needs a "url" that starts with http:// or https://`)
	}
	s.Headers = map[string]string{}
	for _, header := range r.members(n.get("headers")) {
		r.header(header, s.Headers)
		r.noteSettingSecrets(s, header, s.Headers[textproto.CanonicalMIMEHeaderKey(header.key)])
	}
	if oauth := n.byKey["oauth"]; oauth != nil && oauth.literal == "false" {
		oauth.read = true
	}
}

func (r *reader) localServer(n *node, s *mcp.Config) {
	for _, item := range r.list(n.get("command")) {
		s.Command = append(s.Command, r.expandHome(item, r.serverText(item, s)))
	}
	if len(s.Command) == 0 || s.Command[0] == "" {
		r.fail(n, `a local server needs a "command": a list of a program and its arguments`)
	}
	s.Dir = r.expandHome(n, r.serverText(n.get("cwd"), s))
	environment := n.get("environment")
	s.Env = r.environment(environment)
	for _, variable := range r.members(environment) {
		r.noteSettingSecrets(s, variable, s.Env[variable.key])
	}
}

// environment reads the variables that are added to a program's.
func (r *reader) environment(n *node) map[string]string {
	env := map[string]string{}
	for _, variable := range r.members(n) {
		if variable.key == "" || strings.ContainsAny(variable.key, "=\x00") {
			r.fail(variable.parent, "the key on line %d is not a variable's name", variable.line)
		}
		var value string
		r.text(variable, &value)
		env[variable.key] = value
	}
	return env
}

func (r *reader) mcpTimeouts(n *node, s *mcp.Config) {
	if n.is(kindObject) {
		r.duration(n.get("startup"), &s.Startup, time.Millisecond)
		r.duration(n.get("catalog"), &s.Catalog, time.Millisecond)
		r.duration(n.get("execution"), &s.Execution, time.Millisecond)
		return
	}
	r.duration(n, &s.Catalog, time.Millisecond)
	r.duration(n, &s.Execution, time.Millisecond)
}

var notInToolName = regexp.MustCompile(`[^\w-]`)

// isServerTool reports whether action may be a tool of a configured MCP server.
func (r *reader) isServerTool(action string) bool {
	return slices.ContainsFunc(r.servers, func(name string) bool {
		return strings.HasPrefix(action, notInToolName.ReplaceAllString(name, "_")+"_")
	})
}
