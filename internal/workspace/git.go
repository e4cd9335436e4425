package workspace

import (
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/troupe/troupe/internal/base/safefile"
)

// Branches returns the branch that is checked out and the default one: origin's,
// or else main or master. Each is empty if there is none, or the checkout hangs.
func (l Location) Branches() (current, trunk string) {
	names, _ := Lookup(l.Directory, func() ([2]string, error) {
		current, trunk := l.readBranches()
		return [2]string{current, trunk}, nil
	})
	return names[0], names[1]
}

func (l Location) readBranches() (current, trunk string) {
	own, shared := GitDirs(l.Root)
	if own == "" || l.confined && !l.Git {
		return "", ""
	}
	var flags safefile.Flags
	if l.confined {
		own, shared = realPath(own), realPath(shared)
		flags = safefile.NoLinks
	}
	read := func(dir, name string, limit int) string {
		text, _, _ := safefile.ReadHead(filepath.Join(dir, name), limit, flags) // What cannot be read names no branch.
		return string(text)
	}
	current = symbolicRef(read(own, "HEAD", maxPointer), "refs/heads/")
	trunk = symbolicRef(read(shared, "refs/remotes/origin/HEAD", maxPointer), "refs/remotes/origin/")
	if trunk != "" {
		return current, trunk
	}
	packed := read(shared, "packed-refs", maxPackedRefs)
	for _, name := range []string{"main", "master"} {
		loose := read(shared, "refs/heads/"+name, maxPointer)
		if loose != "" || strings.Contains(packed, " refs/heads/"+name+"\n") {
			return current, name
		}
	}
	return current, ""
}

// symbolicRef returns the name under prefix that the text of a ref points to, or "".
func symbolicRef(text, prefix string) string {
	name, ok := strings.CutPrefix(strings.TrimSpace(text), "ref: "+prefix)
	// Git allows no control character in a name. A reftable's HEAD says ".invalid".
	if !ok || name == ".invalid" || strings.ContainsFunc(name, unicode.IsControl) {
		return ""
	}
	return name
}

// gitDirsWithin is [GitDirs], but finds none unless allows accepts both. A nil allows accepts all.
func gitDirsWithin(root string, allows func(real string) bool) (own, shared string) {
	own, shared = GitDirs(root)
	if own != "" && allows != nil && (!allows(realPath(own)) || !allows(realPath(shared))) {
		return "", ""
	}
	return own, shared
}

// GitDirs returns the git directory of the checkout at root, and the one that
// all its worktrees share. Both are empty if there is no checkout at root.
func GitDirs(root string) (own, shared string) {
	own = filepath.Join(root, ".git")
	info, err := os.Stat(own)
	if err != nil {
		return "", ""
	}
	if info.IsDir() {
		return own, own
	}
	pointer, _ := readHead(own, maxPointer)
	target, ok := strings.CutPrefix(string(pointer), "gitdir:")
	if !ok {
		return "", ""
	}
	own = realPath(absolute(root, strings.TrimSpace(target)))
	if common, _ := readHead(filepath.Join(own, "commondir"), maxPointer); len(common) > 0 {
		return own, realPath(absolute(own, strings.TrimSpace(string(common))))
	}
	return own, own
}
