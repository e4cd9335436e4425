package config

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strings"
	"unicode"

	"github.com/troupe/troupe/actors/session"
)

// maxIDBytes limits the name of an agent, a command, a skill or an MCP server.
const maxIDBytes = 128

// Agent holds what one file sets for an agent. A zero field keeps the value from earlier files.
type Agent struct {
	ID          string
	Description string
	Mode        string
	Color       string
	System      string

	Hidden, Disabled *bool
	Model            session.ModelRef
	// ModelAt is where Model is written, as a message prefix: "file:line: key: ".
	ModelAt string
	Steps   int
	Rules   []session.Rule
	Headers map[string]string
	Body    map[string]json.RawMessage
}

// Disables reports whether the file turns the agent off.
func (a *Agent) Disables() bool { return a.Disabled != nil && *a.Disabled }

// Command is a slash command.
type Command struct {
	Name        string
	Description string
	Template    string
	Agent       string

	Model session.ModelRef
	// ModelAt is where Model is written, as a message prefix: "file:line: key: ".
	ModelAt string
	// Problem says why the command must not run, or is "".
	Problem string
	// Subagent is nil if the agent's mode decides.
	Subagent *bool
}

// agents reads a config's agents. OpenCode 1's come first, so that OpenCode 2's win.
func (r *reader) agents(root *node) []Agent {
	var agents []Agent
	if n := root.get("small_model"); n != nil {
		agents = append(agents, Agent{ID: "title", Model: r.modelRef(n), ModelAt: n.place()})
	}
	for _, member := range r.members(root.get("mode")) {
		a := r.agent(member, member.key)
		a.Mode = "primary"
		agents = append(agents, a)
	}
	for _, key := range []string{"agent", "agents"} {
		for _, member := range r.members(root.get(key)) {
			agents = append(agents, r.agent(member, member.key))
		}
	}
	return agents
}

var hexColor = regexp.MustCompile(`^#[0-9a-fA-F]{6}$`)

// agent reads an agent, in OpenCode 2's form or OpenCode 1's.
func (r *reader) agent(n *node, id string) Agent {
	a := Agent{ID: r.id(n, id)}
	if r.object(n) == nil {
		return a
	}
	n.get("name") // Accepted but unused: the name comes from the key or the file's name.
	r.text(n.get("description"), &a.Description)
	r.text(n.get("prompt"), &a.System)
	r.text(n.get("system"), &a.System)
	r.choice(n.get("mode"), &a.Mode, "primary", "subagent", "all")
	r.count(n.get("maxSteps"), &a.Steps, 1)
	r.count(n.get("steps"), &a.Steps, 1)
	oldDisabled := r.optionalBool(n.get("disable"))
	a.Disabled = cmp.Or(r.optionalBool(n.get("disabled")), oldDisabled)
	a.Hidden = r.optionalBool(n.get("hidden"))
	a.Model = r.modelAndVariant(n)
	a.ModelAt = n.peek("model").place()
	color := n.get("color")
	r.text(color, &a.Color)
	if a.Color != "" && !hexColor.MatchString(a.Color) {
		r.warn(color, `ignored: write a color like "#3366ff"`)
		a.Color = ""
	}
	r.agentRequest(n, &a)
	a.Rules = r.rules(n)
	return a
}

// agentRequest reads the headers and body fields that an agent adds to its model calls.
func (r *reader) agentRequest(n *node, a *Agent) {
	a.Headers = map[string]string{}
	a.Body = map[string]json.RawMessage{}
	for _, key := range []string{"temperature", "top_p"} {
		field := n.get(key)
		if field == nil {
			continue
		}
		if r.untrusted() {
			r.ignoreUntrusted(field)
			continue
		}
		value := parseQuantity(r.scalar(field), noUnits)
		if !within(value, 0, 2) {
			r.fail(field, "must be a number from 0 to 2, such as 0.2")
			continue
		}
		a.Body[key], _ = json.Marshal(value) // A finite number always encodes.
	}

	request := r.object(n.get("request"))
	if r.untrusted() {
		r.ignoreUntrusted(request)
		return
	}
	for _, header := range r.members(request.get("headers")) {
		r.header(header, a.Headers)
	}
	for _, field := range r.members(request.get("body")) {
		raw, err := json.Marshal(r.value(field))
		if err != nil {
			r.fail(field, "is not a JSON value")
		}
		a.Body[field.key] = raw
	}
}

func (r *reader) command(n *node, name string) Command {
	c := Command{Name: r.id(n, name)}
	if r.object(n) == nil {
		return c
	}
	r.text(n.get("description"), &c.Description)
	r.text(n.get("agent"), &c.Agent)
	c.Model = r.modelAndVariant(n)
	c.ModelAt = n.peek("model").place()
	c.Subagent = r.optionalBool(n.get("subtask"))
	v := r.optionalBool(n.get("subagent"))
	if v != nil {
		c.Subagent = v
	}
	r.text(n.get("template"), &c.Template)
	if strings.TrimSpace(c.Template) == "" {
		r.fail(n, "a command needs a template")
	}
	return c
}

func (r *reader) modelAndVariant(n *node) session.ModelRef {
	ref := r.modelRef(n.get("model"))
	if ref.ID != "" && ref.Variant == "" {
		r.text(n.get("variant"), &ref.Variant)
	}
	return dropDefaultVariant(ref)
}

// optionalBool reads a boolean, and returns nil if it is not set.
func (r *reader) optionalBool(n *node) *bool {
	if n == nil {
		return nil
	}
	v := new(bool)
	r.boolean(n, v)
	return v
}

// id returns id, the name of the agent, command, skill or server n, and fails if it is not valid.
func (r *reader) id(n *node, id string) string {
	if strings.TrimSpace(id) == "" || len(id) > maxIDBytes || strings.ContainsFunc(id, unicode.IsControl) {
		r.fail(n, "a name must be 1 to %d bytes of plain text", maxIDBytes)
	}
	return id
}
