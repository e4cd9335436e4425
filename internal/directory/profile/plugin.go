package profile

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/config"
)

// pluginsIn finds the plugins' files of a config directory.
func (s *scan) pluginsIn(dir string) {
	for _, name := range []string{"plugin", "plugins"} {
		folder := filepath.Join(dir, name)
		report := s.warn
		if s.guard == nil {
			s.pluginSources = append(s.pluginSources, folder)
			report = s.fail // A skipped plugin may be one that checks tool calls.
		}
		if !s.isFolder(folder, report) {
			continue
		}
		entries, err := os.ReadDir(folder)
		if err != nil {
			report("%v", err)
		}
		for _, entry := range entries {
			file := entry.Name()
			if !isPluginFile(file) {
				continue
			}
			if s.guard != nil {
				s.warn("%s: its plugins are not loaded: %s", folder, config.Untrusted)
				break
			}
			s.plugins = append(s.plugins, config.Plugin{Target: filepath.Join(folder, file), Dir: dir})
		}
	}
}

func isPluginFile(name string) bool {
	if strings.HasPrefix(name, ".") || strings.HasSuffix(name, ".d.ts") {
		return false
	}
	ext := filepath.Ext(name)
	return ext == ".ts" || ext == ".js"
}

// listPlugins lists the plugins found in folders first, and then the entries in config
// files, so that an entry can disable or configure any plugin.
func (b *builder) listPlugins(host, workspace *scan) {
	b.Plugins = slices.Concat(host.plugins, b.runnable(workspace.plugins))
	b.PluginSources = slices.Concat(host.pluginSources, workspace.pluginSources)
	for _, l := range host.layers {
		b.Plugins = append(b.Plugins, l.Plugins...)
	}
	for _, l := range workspace.layers {
		b.Plugins = append(b.Plugins, b.runnable(l.Plugins)...)
	}
	for _, l := range workspace.documents {
		b.PluginSources = append(b.PluginSources, l.Path)
	}
}

// runnable returns those of a workspace's plugins that may run. Any other is a problem, since
// it may be one that checks tool calls.
func (b *builder) runnable(plugins []config.Plugin) (kept []config.Plugin) {
	for _, plugin := range plugins {
		if err := b.checkPlugin(plugin); err != nil {
			b.problems = append(b.problems, err.Error())
		} else {
			kept = append(kept, plugin)
		}
	}
	return kept
}
