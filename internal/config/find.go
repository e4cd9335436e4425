package config

import (
	"path/filepath"
)

// Find returns the user's config file, or "" if there is none. It prefers
// Troupe's own to OpenCode's.
func Find(getenv func(string) string) string {
	home := configHome(getenv)
	if home == "" {
		return ""
	}
	for _, path := range append(ownFiles(home), openCodeFiles(filepath.Join(home, "opencode"))...) {
		if Exists(path) {
			return path
		}
	}
	return ""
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
