package config

import (
	"path/filepath"
	"slices"
)

// Find returns the user's config file, or "" if there is none. It prefers
// Troupe's own to OpenCode's.
func Find(getenv func(string) string) string {
	for _, path := range userFiles(getenv) {
		if Exists(path) {
			return path
		}
	}
	return ""
}

// PreferredFiles returns the files that [Find] would choose in place of the one that was
// loaded. There are none if that is not one of those that it looks for, or if the host
// reads none of the user's files, as without [Source.Inherit].
func (c *Config) PreferredFiles() []string {
	if len(c.host.inherited) == 0 {
		return nil
	}
	files := userFiles(c.host.getenv)
	if c.host.layer.Path == "" {
		return files
	}
	return files[:max(0, slices.Index(files, c.host.layer.Path))]
}

// userFiles returns the places of the user's config file, the preferred one first.
func userFiles(getenv func(string) string) []string {
	home := configHome(getenv)
	if home == "" {
		return nil
	}
	return append(ownFiles(home), openCodeFiles(filepath.Join(home, "opencode"))...)
}

// ownFiles returns the places of Troupe's own config file, the preferred one first.
func ownFiles(home string) []string {
	var paths []string
	for _, name := range []string{"troupe/troupe.json", "troupe/troupe.jsonc", "troupe.json", "troupe.jsonc"} {
		paths = append(paths, filepath.Join(home, name))
	}
	return paths
}

// configHome returns the user's config folder, or "". A relative one would let
// whatever checkout is the working directory configure the host.
func configHome(getenv func(string) string) string {
	if dir := getenv("XDG_CONFIG_HOME"); filepath.IsAbs(dir) {
		return dir
	}
	if dir := getenv("HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, ".config")
	}
	return ""
}
