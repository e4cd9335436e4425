package config

import (
	"path/filepath"
	"slices"
)

// PrivateFiles returns the files that hold the host's config or its keys, whether they exist
// or not: those that it has read, and those that it would read after a restart. The paths are
// absolute, and may hold symbolic links. Like [Config.Secrets], the list can grow.
func (c *Config) PrivateFiles() []string {
	getenv := c.host.getenv
	files := slices.Concat(c.secrets.files, openCodeFiles(systemDir()))
	if home := configHome(getenv); home != "" {
		dir := filepath.Join(home, "opencode")
		files = slices.Concat(files, ownFiles(home), openCodeFiles(dir), []string{filepath.Join(dir, "config.json")})
	}
	if dir := getenv("OPENCODE_CONFIG_DIR"); dir != "" {
		files = append(files, openCodeFiles(dir)...)
	}
	files = append(files, c.host.layer.Path, getenv("OPENCODE_CONFIG"))
	var absolute []string
	for _, file := range files {
		if abs, err := filepath.Abs(file); err == nil && file != "" {
			absolute = append(absolute, abs)
		}
	}
	return absolute
}
