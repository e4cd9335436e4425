package workspace

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/base/safefile"
)

// AgentsFilesFor returns the AGENTS.md files that apply to the file or directory at the real path,
// outermost first. They are those from the workspace's root down to it, other than path itself.
func AgentsFilesFor(loc Location, path string) (files []string) {
	root, _ := filepath.EvalSymlinks(loc.Root) // If it has just gone, nothing is inside.
	rel, err := filepath.Rel(root, path)
	if err != nil || !filepath.IsLocal(rel) {
		return nil
	}
	for dir := rel; dir != "."; dir = filepath.Dir(dir) {
		file := filepath.Join(loc.Root, dir, agentsFile)
		if _, err := os.Lstat(file); err != nil {
			continue // Most folders have none, and that is one system call instead of one for each level.
		}
		real, err := filepath.EvalSymlinks(file)
		if err == nil && real != path {
			files = append(files, file)
		}
	}
	slices.Reverse(files)
	return files
}

// FolderInstructions returns the text for a model of an AGENTS.md that joins later than the system
// prompt, or "" if the file is empty or missing. used is the size of those that it has already.
func FolderInstructions(path string, used int, sandbox safefile.Check) string {
	var b strings.Builder
	if err := writeInstructions(&b, []string{path}, max(maxInstructions-used, 0), sandbox); err != nil {
		return fmt.Sprintf("\n[The instructions in %q cannot be read: %v]\n", path, err)
	}
	return b.String()
}
