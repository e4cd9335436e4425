package confine

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/config"
)

// A mount can protect only what exists. So when the first program starts in a sandbox, the host
// makes its own config folders. It leaves none among a person's other files, and notes instead
// what is unguarded there. Whatever appears in such a place may be a command's work, and the
// host does not obey it.

// guardMissing runs before the first program starts.
func (r *Resolver) guardMissing() {
	cfg := r.options.Config
	for _, file := range cfg.PreferredFiles() {
		if folder := filepath.Dir(file); slices.Contains(cfg.OwnFolders(), folder) {
			_ = os.MkdirAll(filepath.Dir(folder), 0o700) // If this fails, the file counts as unguarded.
			r.placeholders.hold(folder)
		}
	}
	r.unguarded.Store(new(r.findUnguarded()))
}

// findUnguarded returns the paths where a command could put a config file, a plugin, an agent or
// a slash command of the host's.
func (r *Resolver) findUnguarded() []string {
	cfg := r.options.Config
	frozen := existing(realPaths(r.obeyed()))
	paths := append(slices.DeleteFunc(cfg.PreferredFiles(), exists), loadedFolders(cfg)...)
	return slices.DeleteFunc(paths, func(path string) bool { return covered(realPath(path), frozen) })
}

// CheckOrigin returns an error if the host must not load from the file or folder at path,
// because a command may have filled it.
func (r *Resolver) CheckOrigin(path string) error {
	paths := r.unguarded.Load()
	if paths == nil || !slices.Contains(*paths, path) || !isLoaded(path) {
		return nil
	}
	return fmt.Errorf("%s is new, and a command may have written it; remove it, or restart the host if it is yours", path)
}

// CheckReload returns an error if a new program in the host's place would load what
// [Resolver.CheckOrigin] refuses. A command can send the signal that starts one.
func (r *Resolver) CheckReload() error {
	cfg := r.options.Config
	for _, path := range append(cfg.PreferredFiles(), loadedFolders(cfg)...) {
		if err := r.CheckOrigin(path); err != nil {
			return err
		}
	}
	return nil
}

// loadedFolders returns the folders of the host's plugins, agents and commands.
func loadedFolders(cfg *config.Config) []string {
	if cfg.Dir == "" {
		return nil
	}
	return joinEach(cfg.Dir, slices.Concat(pluginFolders, ruleFolders))
}

// isSource reports whether a folder has entries, but none that the host loads. A --config file
// may lie in a checkout, whose "commands" are then its own code.
func isSource(folder string) bool {
	entries, _ := os.ReadDir(folder) // What cannot be listed is protected.
	return len(entries) > 0 && !isLoaded(folder)
}

// isLoaded reports whether the host would load a config file, or anything from a folder.
// In doubt it says yes.
func isLoaded(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return err == nil && strings.HasPrefix(filepath.Ext(path), ".json")
	}
	extensions := []string{".md"}
	if slices.Contains(pluginFolders, filepath.Base(path)) {
		extensions = []string{".js", ".ts"}
	}
	seen := 0
	err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		seen++
		loaded := slices.Contains(extensions, strings.ToLower(filepath.Ext(name)))
		if err != nil || loaded || entry.Type() == fs.ModeSymlink || seen > maxEntries {
			return fs.ErrExist
		}
		return nil
	})
	return err != nil
}
