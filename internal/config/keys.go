package config

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// maxInboxItems is the most that limits.inbox_items may be.
const maxInboxItems = 4096

// config reads the top-level keys.
func (r *reader) config(root *node) *Config {
	root.get("$schema") // For editors.
	ceilings := r.ceilings(root, hostCeilings)
	c := &Config{
		host:         r.hostSettings(root),
		Home:         r.getenv("HOME"),
		Snapshots:    true,
		Compaction:   r.compaction(r.object(root.get("compaction"))),
		Dir:          r.dir,
		Rules:        r.rules(root),
		Instructions: r.instructions(root.get("instructions")),
		Shell:        r.shell(root.get("shell")),
		Sandbox:      r.sandbox(r.object(root.get("sandbox")), root.peek("users") != nil),
		Limits:       r.limits(r.object(root.get("limits")), ceilings),
		Retry:        r.retry(r.object(root.get("retry"))),
		Recovery:     r.recovery(r.object(root.get("recovery"))),
		Lifecycle:    r.lifecycle(r.object(root.get("lifecycle"))),
		Budgets:      r.budgets(r.object(root.get("budget"))),
		Users:        r.users(r.object(root.get("users"))),
		Workspaces:   r.workspaces(r.object(root.get("workspaces"))),
		OIDC:         r.oidc(r.object(root.get("oidc"))),
	}
	if data := cmp.Or(r.getenv("XDG_DATA_HOME"), inHome(r.getenv, ".local/share")); filepath.IsAbs(data) {
		c.WorktreeHome = filepath.Join(data, "troupe-worktrees")
	}
	c.host.outputLines = ceilings.OutputLines
	c.host.images = ceilings.Images
	r.timeout(r.object(root.get("retention")).get("max_age"), &c.Retention.MaxAge)
	r.boolean(root.get("snapshot"), &c.Snapshots) // OpenCode 1's key.
	r.boolean(root.get("snapshots"), &c.Snapshots)
	r.text(root.get("timezone"), &c.Timezone)
	r.schedules(root)
	c.Titles = !slices.ContainsFunc(c.host.layer.Agents, func(a Agent) bool {
		return a.ID == "title" && a.Disables()
	})
	c.registry = r.registry(root.get("providers"), c.Limits)
	return c
}

// schedules reads the switch that OpenCode's schedules need, and Troupe's do not.
func (r *reader) schedules(root *node) {
	n := r.object(root.get("experimental")).get("schedules")
	on := true
	r.boolean(n, &on)
	if !on {
		r.warn(n, "ignored: the schedule routes are always on")
	}
}

// paths reads a list of paths. what names their content in warnings, such as "skills".
func (r *reader) paths(n *node, what string) []string {
	var paths []string
	for _, item := range r.list(n) {
		v := r.expand(item)
		switch {
		case v.unset != "":
			r.warn(item, "ignored: the variable %q is not set", v.unset)
		case v.text == "":
			r.fail(item, "must name a file")
		case strings.HasPrefix(v.text, "http://"), strings.HasPrefix(v.text, "https://"):
			r.warn(item, "ignored: Troupe reads %s only from files", what)
		default:
			paths = append(paths, r.expandHome(item, v.text))
		}
	}
	return paths
}

func (r *reader) instructions(n *node) []string {
	paths := r.paths(n, "instructions")
	if r.dir != "" {
		agents := filepath.Join(r.dir, "AGENTS.md")
		if _, err := os.Stat(agents); err == nil {
			paths = append(paths, agents)
		}
	}
	return paths
}

// shell reads the key "shell", which is either a path or an object.
func (r *reader) shell(n *node) Shell {
	s := Shell{Timeout: 2 * time.Minute}
	path := n
	if n.is(kindObject) {
		path = n.get("path")
		r.duration(n.get("timeout"), &s.Timeout, time.Millisecond)
		for i, item := range r.list(n.get("wrapper")) {
			word := r.expandHome(item, r.strictText(item))
			if i == 0 && word == "" {
				r.fail(item, "must name a program")
			}
			s.Wrapper = append(s.Wrapper, word)
		}
	}
	r.text(path, &s.Path)
	s.Path = r.expandHome(path, s.Path)
	return s
}

func (r *reader) limits(n *node, ceilings Ceilings) Limits {
	const kib, mib, gib, tib = 1 << 10, 1 << 20, 1 << 30, 1 << 40
	l := Limits{
		RequestBytes:     32 * mib,
		InFlightBytes:    128 * mib,
		InboxItems:       1024,
		ModelLineBytes:   16 * mib,
		ToolOutputBytes:  ceilings.OutputBytes,
		Steps:            1000,
		Repeats:          8,
		SubscriberBytes:  32 * mib,
		ResidentSessions: 4096,
		PluginProcesses:  64,
		MinFreeBytes:     64 * mib,
		MaxLag:           50 * time.Millisecond,
		SubagentDepth:    ceilings.SubagentDepth,
		Subagents:        16,
		TreeSubagents:    64,
		TreeJobs:         64,
	}
	r.size(n.get("tool_output_bytes"), &l.ToolOutputBytes, 1, gib)
	r.size(n.get("request_bytes"), &l.RequestBytes, kib, gib)
	r.size(n.get("in_flight_bytes"), &l.InFlightBytes, 8*mib, tib)
	r.size(n.get("model_line_bytes"), &l.ModelLineBytes, kib, gib)
	r.size(n.get("subscriber_bytes"), &l.SubscriberBytes, kib, gib)
	r.size(n.get("min_free_bytes"), &l.MinFreeBytes, 0, 1024*tib)
	r.timeout(n.get("max_lag"), &l.MaxLag)
	r.countTo(n.get("inbox_items"), &l.InboxItems, 1, maxInboxItems)
	r.count(n.get("subagent_depth"), &l.SubagentDepth, 0)
	r.count(n.get("subagents"), &l.Subagents, 1)
	r.count(n.get("steps"), &l.Steps, 1)
	l.TreeSteps = max(l.Steps, 2000)
	r.count(n.get("tree_steps"), &l.TreeSteps, 1)
	r.count(n.get("tree_subagents"), &l.TreeSubagents, 1)
	r.count(n.get("tree_jobs"), &l.TreeJobs, 1)
	r.count(n.get("repeats"), &l.Repeats, 2)
	r.count(n.get("resident_sessions"), &l.ResidentSessions, 1)
	r.count(n.get("plugin_processes"), &l.PluginProcesses, 1)
	return l
}

func (r *reader) compaction(n *node) Compaction {
	v := Compaction{Auto: true}
	r.boolean(n.get("auto"), &v.Auto)
	r.count(r.object(n.get("keep")).get("tokens"), &v.KeepTokens, 0)
	buffer := n.get("buffer")
	if buffer == nil {
		return v
	}
	percent, ok := strings.CutSuffix(r.scalar(buffer), "%")
	if !ok {
		r.count(buffer, &v.Buffer, 0)
		return v
	}
	v.BufferPercent = parseQuantity(percent, noUnits)
	if !within(v.BufferPercent, 1, 100) || v.BufferPercent == 100 {
		r.fail(buffer, `must be a number of tokens, or a share from "1%%" to under "100%%"`)
	}
	return v
}

func (r *reader) retry(n *node) Retry {
	v := Retry{Attempts: 7, MinDelay: 500 * time.Millisecond, MaxDelay: time.Minute}
	r.count(n.get("attempts"), &v.Attempts, 1)
	r.duration(n.get("min_delay"), &v.MinDelay, time.Millisecond)
	r.duration(n.get("max_delay"), &v.MaxDelay, time.Millisecond)
	if n.get("max_delay") == nil {
		v.MaxAsked = 15 * time.Minute
	}
	if v.MinDelay > v.MaxDelay {
		r.fail(n, "min_delay (%v) must not exceed max_delay (%v)", v.MinDelay, v.MaxDelay)
	}
	return v
}

func (r *reader) recovery(n *node) Recovery {
	var unknown string
	r.choice(n.get("unknown"), &unknown, "stop", "continue")
	v := Recovery{Continue: unknown == "continue", MaxAge: day}
	r.duration(n.get("max_age"), &v.MaxAge, time.Millisecond)
	return v
}

func (r *reader) lifecycle(n *node) Lifecycle {
	v := Lifecycle{Grace: 2 * time.Second, Drain: 25 * time.Second, Reattach: time.Minute, PassivateAfter: time.Minute}
	r.duration(n.get("grace"), &v.Grace, 0)
	r.duration(n.get("drain"), &v.Drain, 0)
	r.duration(n.get("reattach"), &v.Reattach, 0)
	r.duration(n.get("passivate_after"), &v.PassivateAfter, time.Millisecond)
	return v
}
