package config

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// serviceDir is where the shipped unit and manifest keep the config, and the unit its environment.
const serviceDir = "/etc/troupe"

// promptKeys hold text for a model, which is no secret.
var promptKeys = []string{"system", "prompt", "template", "description"}

// openCodeKeyFiles are where OpenCode stores the keys of those who have signed in to it.
var openCodeKeyFiles = []string{"auth.json", "mcp-auth.json", "opencode.db", "opencode.db-wal"}

// PrivateFiles returns the files that hold the host's config or its keys, whether they exist
// or not: those that it has read, and those that it would read after a restart. The paths may
// hold symbolic links. Like [Config.Secrets], the list can grow.
func (c *Config) PrivateFiles() []string {
	getenv := c.host.getenv
	s := secrets{files: slices.Concat(c.secrets.files, c.host.inheritedFiles, openCodeFiles(systemDir()))}
	c.registry.cloudSecrets(&s)
	s.addFiles(c.host.layer.Path, filepath.Join(serviceDir, "env"), getenv("OPENCODE_CONFIG"), getenv("CREDENTIALS_DIRECTORY"))
	s.addFiles(LoginFolder(getenv))
	if home := configHome(getenv); home != "" {
		dir := filepath.Join(home, "opencode")
		s.addFiles(slices.Concat(ownFiles(home), openCodeFiles(dir), []string{filepath.Join(dir, "config.json")})...)
	}
	if dir := getenv("OPENCODE_CONFIG_DIR"); dir != "" {
		s.addFiles(openCodeFiles(dir)...)
	}
	if dir := cmp.Or(getenv("XDG_DATA_HOME"), inHome(getenv, ".local/share")); filepath.IsAbs(dir) {
		for _, name := range openCodeKeyFiles {
			s.addFiles(filepath.Join(dir, "opencode", name))
		}
	}
	return s.files
}

// OwnFolders returns the folders that hold nothing but config, whether they exist or not.
func (c *Config) OwnFolders() []string {
	folders := []string{serviceDir, systemDir()}
	if home := configHome(c.host.getenv); home != "" {
		folders = append(folders, filepath.Join(home, "troupe"), filepath.Join(home, "opencode"))
	}
	if dir := c.host.getenv("OPENCODE_CONFIG_DIR"); dir != "" {
		folders = append(folders, dir)
	}
	return folders
}

// inHome returns the path of name in the user's home, or "" if there is no home.
func inHome(getenv func(string) string, name string) string {
	if home := getenv("HOME"); filepath.IsAbs(home) {
		return filepath.Join(home, name)
	}
	return ""
}

func (s *secrets) addFiles(paths ...string) {
	for _, path := range paths {
		if path != "" {
			s.files = append(s.files, path)
		}
	}
}

// noteFiles records the file of each {file:…} in n, other than a prompt's. A key that is
// ignored or overridden counts too, since its file holds a secret all the same.
func (r *reader) noteFiles(n *node) {
	for _, child := range n.children {
		r.noteFiles(child)
	}
	if !n.is(kindString) || !strings.Contains(n.literal, "{file:") || isPrompt(n) {
		return
	}
	for _, ref := range reference.FindAllString(n.literal, -1) {
		kind, name := splitReference(ref)
		if kind != "file" {
			continue
		}
		probe := reader{getenv: r.getenv, dir: r.dir} // Its failure is not the config's.
		path := probe.includedPath(n, name)
		info, _ := os.Stat(path)
		if probe.err == nil && (info == nil || !info.IsDir()) {
			r.secrets.addFiles(path)
		}
	}
}

// isPrompt reports whether n is the text of an agent or a command, such as agents.build.system.
func isPrompt(n *node) bool {
	if !slices.Contains(promptKeys, n.key) || n.parent == nil || n.parent.parent == nil {
		return false
	}
	return slices.Contains([]string{"agent", "agents", "mode", "command", "commands"}, n.parent.parent.key)
}
