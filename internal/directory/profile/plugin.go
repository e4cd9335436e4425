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
		complain := s.warn
		if s.fence == nil {
			s.pluginSources = append(s.pluginSources, folder)
			complain = s.fail // A plugin that is passed over may be one that checks tool calls.
		}
		if !s.isFolder(folder, complain) {
			continue
		}
		entries, err := os.ReadDir(folder)
		if err != nil {
			complain("%v", err)
		}
		for _, entry := range entries {
			file := entry.Name()
			if ext := filepath.Ext(file); ext != ".ts" && ext != ".js" || strings.HasPrefix(file, ".") || strings.HasSuffix(file, ".d.ts") {
				continue
			}
			if s.fence != nil {
				s.warn("%s: its plugins are not loaded: %s", folder, config.Untrusted)
				break
			}
			s.plugins = append(s.plugins, config.Plugin{Target: filepath.Join(folder, file), Dir: dir})
		}
	}
}

// listPlugins puts all folders' files before all config files' entries, which
// can therefore disable or configure any of them.
func (b *builder) listPlugins(host, workspace *scan) {
	b.Plugins = slices.Concat(host.plugins, workspace.plugins)
	b.PluginSources = slices.Concat(host.pluginSources, workspace.pluginSources)
	for _, l := range slices.Concat(host.layers, workspace.layers) {
		b.Plugins = append(b.Plugins, l.Plugins...)
	}
	for _, l := range workspace.documents {
		b.PluginSources = append(b.PluginSources, l.Path)
	}
}
