package workspace

import (
	"os"
	"path/filepath"
	"strings"
	"unicode"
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
	if own == "" {
		return "", ""
	}
	current = symbolicRef(filepath.Join(own, "HEAD"), "refs/heads/")
	trunk = symbolicRef(filepath.Join(shared, "refs/remotes/origin/HEAD"), "refs/remotes/origin/")
	if trunk != "" {
		return current, trunk
	}
	packed, _ := readHead(filepath.Join(shared, "packed-refs"), maxPackedRefs)
	for _, name := range []string{"main", "master"} {
		loose, _ := readHead(filepath.Join(shared, "refs/heads", name), maxPointer)
		if len(loose) > 0 || strings.Contains(string(packed), " refs/heads/"+name+"\n") {
			return current, name
		}
	}
	return current, ""
}

// symbolicRef returns the name under prefix that a file of git's points to, or "".
func symbolicRef(path, prefix string) string {
	text, _ := readHead(path, maxPointer)
	name, ok := strings.CutPrefix(strings.TrimSpace(string(text)), "ref: "+prefix)
	// Git allows no control character in a name. A reftable's HEAD says ".invalid".
	if !ok || name == ".invalid" || strings.ContainsFunc(name, unicode.IsControl) {
		return ""
	}
	return name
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
