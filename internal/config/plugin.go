package config

import (
	"encoding/json"
	"net/url"
	"path/filepath"
	"strings"
)

// Plugin is an entry of the key "plugins".
type Plugin struct {
	// Target is an absolute path, a package, or a selector of ids. A "-" before
	// it disables what it names.
	Target string
	// Dir is where a package resolves from.
	Dir string
	// Options is a JSON object, or nil.
	Options json.RawMessage
}

// plugins reads a list of plugins into l. An untrusted workspace cannot even disable
// a plugin, because the plugin may enforce a restriction.
func (r *reader) plugins(n *node, l *Layer) {
	if r.untrusted() {
		for _, item := range n.items() {
			target, _ := pluginEntry(item)
			if target != nil && strings.HasPrefix(target.literal, "-") {
				l.DisablesPluginAt = item.place()
			}
		}
		r.ignoreUntrusted(n)
		return
	}
	for _, item := range r.list(n) {
		p := Plugin{Dir: r.dir}
		target, options := pluginEntry(item)
		if r.object(options) != nil {
			p.Options, _ = json.Marshal(r.value(options)) // It came from JSON.
		}
		name, disable := strings.CutPrefix(r.strictText(target), "-")
		if name == "" {
			r.fail(item, `must name a plugin, as a string or under "package"`)
			continue
		}
		p.Target = r.pluginTarget(target, name)
		if disable {
			p.Target = "-" + p.Target
		}
		l.Plugins = append(l.Plugins, p)
	}
}

// pluginEntry splits a name, {"package", "options"} or OpenCode 1's [name, options].
func pluginEntry(item *node) (target, options *node) {
	switch {
	case item.is(kindObject):
		return item.get("package"), item.get("options")
	case item.is(kindList) && len(item.children) == 2:
		item.children[0].read = true
		return item.children[0], item.children[1]
	}
	return item, nil
}

// pluginTarget makes a path or a file: URL absolute, and leaves other names alone.
func (r *reader) pluginTarget(n *node, name string) string {
	if strings.HasPrefix(name, "file://") {
		u, err := url.Parse(name)
		isLocal := err == nil && (u.Host == "" || u.Host == "localhost")
		if !isLocal || !filepath.IsAbs(u.Path) {
			r.fail(n, "must be a URL like file:///path/to/plugin.ts")
			return name
		}
		name = u.Path
	}
	name = r.expandHome(n, name)
	switch {
	case filepath.IsAbs(name):
		return filepath.Clean(name)
	case strings.HasPrefix(name, "."):
		return filepath.Join(r.dir, name)
	}
	return name
}
