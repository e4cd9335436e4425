package js

import (
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

//go:embed runtime/*.mjs
var runtimeFiles embed.FS

// findRuntime prefers Bun, which is what OpenCode runs plugins on.
func findRuntime(env []string) ([]string, error) {
	names := []string{"bun", "node"}
	chosen := getenv(env, runtimeVariable)
	if chosen != "" {
		names = []string{chosen}
	}
	for _, name := range names {
		path := lookPath(name, getenv(env, "PATH"))
		switch {
		case path == "":
			continue
		case strings.HasPrefix(filepath.Base(path), "bun"):
			// Without these flags, Bun installs packages and obeys files of the working directory.
			return []string{path, "--no-install", "--no-env-file", "--config=/dev/null"}, nil
		default:
			return []string{path, "--enable-source-maps"}, nil
		}
	}
	if chosen != "" {
		return nil, fmt.Errorf("%s is %q, and there is no such program", runtimeVariable, chosen)
	}
	return nil, fmt.Errorf("JavaScript and TypeScript plugins need Node 20 or later, or Bun, "+
		"and neither is in PATH: install one, or set %s to its path", runtimeVariable)
}

// lookPath finds a program in folders. It skips relative folders, in which a project could
// put its own "node".
func lookPath(name, folders string) string {
	paths := []string{name}
	for _, folder := range filepath.SplitList(folders) {
		paths = append(paths, filepath.Join(folder, name))
	}
	for _, path := range paths {
		if !filepath.IsAbs(path) {
			continue
		}
		if _, err := exec.LookPath(path); err == nil {
			return path
		}
	}
	return ""
}

func getenv(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// unpacked is a private folder with the runtime's files and a compiled script.
// A process needs it only until it has imported them.
type unpacked string

func unpack(code []byte) (unpacked, error) {
	dir, err := os.MkdirTemp("", "troupe-plugin-")
	if err != nil {
		return "", err
	}
	u := unpacked(dir)
	if err := os.CopyFS(dir, runtimeFiles); err != nil {
		u.remove()
		return "", err
	}
	if err := os.WriteFile(u.script(), code, 0o600); err != nil {
		u.remove()
		return "", err
	}
	return u, nil
}

func (u unpacked) main() string   { return filepath.Join(string(u), "runtime", "main.mjs") }
func (u unpacked) script() string { return filepath.Join(string(u), "plugin.mjs") }
func (u unpacked) remove()        { _ = os.RemoveAll(string(u)) }
