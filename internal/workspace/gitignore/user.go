package gitignore

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/workspace"
)

// harmlessKeys are the settings of a user's that a commit depends on, and that hold no
// secret and name no program.
var harmlessKeys = []string{
	"user.name", "user.email", "author.name", "author.email", "committer.name", "committer.email",
	"safe.directory", "init.defaultbranch", "core.autocrlf", "core.eol", "pull.rebase",
}

var valueEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// UserConfig returns what git needs of the user's own files to work in the checkout at root
// under another home: a config file with the harmless settings, and the patterns that are
// ignored everywhere. It takes nothing from the checkout's config, which others may write.
func UserConfig(root string) (settings, ignored string) {
	own, _ := workspace.GitDirs(root)
	r := &configReader{gitDir: own}
	if own == "" {
		r.gitDir = filepath.Join(root, ".git")
	}
	r.readUser()
	var b strings.Builder
	for _, s := range r.settings {
		if s.subsection == "" && slices.Contains(harmlessKeys, s.section+"."+s.key) {
			fmt.Fprintf(&b, "[%s]\n\t%s = %s\n", s.section, s.key, Quote(s.value))
		}
	}
	return b.String(), readText(r.excludesFile(), 0)
}

// WorkTree returns core.worktree of the config in a git folder, or "".
func WorkTree(gitDir string) (path string) {
	for _, s := range parseConfig(readText(filepath.Join(gitDir, "config"), 0)) {
		if s.section == "core" && s.key == "worktree" {
			path = s.value
		}
	}
	return path
}
