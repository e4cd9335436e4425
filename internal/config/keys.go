package config

import (
	"os"
	"path/filepath"
	"strings"
	"time"
)

// config reads the top-level keys.
func (r *reader) config(root *node) *Config {
	root.get("$schema") // For editors.
	c := &Config{
		Dir:          r.dir,
		Rules:        r.rules(root),
		Instructions: r.instructions(root.get("instructions")),
		Shell:        r.shell(root.get("shell")),
		Limits:       r.limits(r.object(root.get("limits")), r.object(root.get("tool_output"))),
		Retry:        r.retry(r.object(root.get("retry"))),
		Recovery:     r.recovery(r.object(root.get("recovery"))),
		Lifecycle:    r.lifecycle(r.object(root.get("lifecycle"))),
	}
	c.catalog = r.catalog(root.get("providers"), c.Limits)
	return c
}

func (r *reader) instructions(n *node) []string {
	var paths []string
	for _, item := range r.list(n) {
		switch v := r.expand(item); {
		case v.unset != "":
			r.warn(item, "ignored: the variable %q is not set", v.unset)
		case v.text == "":
			r.fail(item, "must name a file")
		case strings.HasPrefix(v.text, "http://"), strings.HasPrefix(v.text, "https://"):
			r.warn(item, "ignored: Troupe reads instructions only from files")
		default:
			paths = append(paths, r.expandHome(item, v.text))
		}
	}
	if r.dir != "" {
		agents := filepath.Join(r.dir, "AGENTS.md")
		if _, err := os.Stat(agents); err == nil {
			paths = append(paths, agents)
		}
	}
	return paths
}

func (r *reader) shell(n *node) Shell {
	s := Shell{Timeout: 2 * time.Minute}
	path := n
	if n.is(kindObject) {
		path = n.get("path")
		r.duration(n.get("timeout"), &s.Timeout, time.Millisecond)
		for i, item := range r.list(n.get("wrapper")) {
			word := r.expandHome(item, r.exact(item))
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

func (r *reader) limits(n, toolOutput *node) Limits {
	const kib, mib, gib, tib = 1 << 10, 1 << 20, 1 << 30, 1 << 40
	l := Limits{
		RequestBytes:     32 * mib,
		InboxItems:       1024,
		ModelLineBytes:   16 * mib,
		ToolOutputBytes:  50 * kib,
		Steps:            1000,
		Repeats:          8,
		SubscriberBytes:  32 * mib,
		ResidentSessions: 4096,
		MinFreeBytes:     64 * mib,
	}
	r.size(toolOutput.get("max_bytes"), &l.ToolOutputBytes, 1, gib)
	r.size(n.get("tool_output_bytes"), &l.ToolOutputBytes, 1, gib)
	r.size(n.get("request_bytes"), &l.RequestBytes, kib, gib)
	r.size(n.get("model_line_bytes"), &l.ModelLineBytes, kib, gib)
	r.size(n.get("subscriber_bytes"), &l.SubscriberBytes, kib, gib)
	r.size(n.get("min_free_bytes"), &l.MinFreeBytes, 0, 1024*tib)
	r.count(n.get("inbox_items"), &l.InboxItems, 1)
	r.count(n.get("steps"), &l.Steps, 1)
	r.count(n.get("repeats"), &l.Repeats, 2)
	r.count(n.get("resident_sessions"), &l.ResidentSessions, 1)
	return l
}

func (r *reader) retry(n *node) Retry {
	v := Retry{Attempts: 7, MinDelay: 500 * time.Millisecond, MaxDelay: time.Minute}
	r.count(n.get("attempts"), &v.Attempts, 1)
	r.duration(n.get("min_delay"), &v.MinDelay, time.Millisecond)
	r.duration(n.get("max_delay"), &v.MaxDelay, time.Millisecond)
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
	v := Lifecycle{Grace: 2 * time.Second, Drain: 25 * time.Second, PassivateAfter: time.Minute}
	r.duration(n.get("grace"), &v.Grace, 0)
	r.duration(n.get("drain"), &v.Drain, 0)
	r.duration(n.get("passivate_after"), &v.PassivateAfter, time.Millisecond)
	return v
}
