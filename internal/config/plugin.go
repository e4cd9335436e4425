package config

import (
	"cmp"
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

// plugins reads the list. An untrusted workspace cannot even disable a plugin,
// which may be a guard.
func (r *reader) plugins(n *node, l *Layer) {
	for _, item := range n.items() {
		target := cmp.Or(item.peek("package"), item)
		if r.fence != nil && strings.HasPrefix(target.literal, "-") {
			l.DisablesPluginAt = item.place()
		}
	}
	if r.withheld(n) {
		return
	}
	for _, item := range r.list(n) {
		p, target := Plugin{Dir: r.dir}, item
		if item.is(kindObject) {
			target = item.get("package")
			if options := r.object(item.get("options")); options != nil {
				p.Options, _ = json.Marshal(r.value(options)) // It came from JSON.
			}
		}
		name, disable := strings.CutPrefix(r.exact(target), "-")
		if name == "" {
			r.fail(item, `must name a plugin, as a string or under "package"`)
			continue
		}
		if p.Target = r.pluginTarget(target, name); disable {
			p.Target = "-" + p.Target
		}
		l.Plugins = append(l.Plugins, p)
	}
}

// pluginTarget makes a path or a file: URL absolute, and leaves other names alone.
func (r *reader) pluginTarget(n *node, name string) string {
	if strings.HasPrefix(name, "file://") {
		u, err := url.Parse(name)
		if err != nil || u.Host != "" && u.Host != "localhost" || !filepath.IsAbs(u.Path) {
			r.fail(n, "must be a URL like file:///path/to/plugin.ts")
			return name
		}
		name = u.Path
	}
	switch name = r.expandHome(n, name); {
	case filepath.IsAbs(name):
		return filepath.Clean(name)
	case strings.HasPrefix(name, "."):
		return filepath.Join(r.dir, name)
	}
	return name
}
