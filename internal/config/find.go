package config

import (
	"os"
	"path/filepath"
)

// Find returns the user's config file, or "" if there is none. It prefers
// Troupe's own to OpenCode's.
func Find(getenv func(string) string) string {
	home := configHome(getenv)
	if home == "" {
		return ""
	}
	for _, stem := range []string{"troupe/troupe", "troupe", "opencode/opencode"} {
		for _, ext := range []string{".json", ".jsonc"} {
			// A dangling link counts, so that Load reports it: the host must
			// not start without the rules that it was meant to have.
			path := filepath.Join(home, stem+ext)
			if info, err := os.Lstat(path); err == nil && !info.IsDir() {
				return path
			}
		}
	}
	return ""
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
