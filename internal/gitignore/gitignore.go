// Package gitignore says which paths git would ignore.
//
// It reads .gitignore and .git/info/exclude, in bounded memory, and never
// blocks on a special file. It knows neither git's index nor its global
// configuration. Callers enter each directory on the way down, and do not
// descend into one that is ignored.
package gitignore

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"
)

// maxFile is how many bytes of an ignore file count.
const maxFile = 256 << 10

// pattern is one line of a .gitignore file.
type pattern struct {
	dir      string // where it applies, with a final slash
	glob     string
	anchored bool // glob matches the path from dir, not just the name
	dirOnly  bool
	negated  bool
}

// Rules are in order of rising precedence. The zero value ignores nothing.
type Rules []pattern

// Enter returns the rules that hold in dir, given those of its parent.
func (rules Rules) Enter(dir string) Rules {
	if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
		rules = Rules{}.with(dir, ".git/info/exclude") // A checkout starts afresh.
	}
	return rules.with(dir, ".gitignore")
}

// gitLiterals escapes the braces that doublestar would expand and git does not.
var gitLiterals = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`)

// with adds the rules of a file in dir. Like git, it passes over one that it cannot read.
func (rules Rules) with(dir, file string) Rules {
	f, err := os.OpenFile(filepath.Join(dir, file), os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW|syscall.O_NOCTTY, 0)
	if err != nil {
		return rules
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return rules
	}
	data, _ := io.ReadAll(io.LimitReader(f, maxFile))
	rules, dir = slices.Clip(rules), strings.TrimSuffix(dir, "/")+"/"
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\uFEFF")) {
		glob := strings.TrimRight(line, " \r\n")
		if glob == "" || glob[0] == '#' {
			continue
		}
		if strings.HasSuffix(glob, `\`) && strings.HasPrefix(line[len(glob):], " ") {
			glob += " "
		}
		rule := pattern{dir: dir}
		glob, rule.negated = strings.CutPrefix(glob, "!")
		glob, rule.dirOnly = strings.CutSuffix(glob, "/")
		rule.anchored = strings.Contains(glob, "/")
		if strings.HasSuffix(glob, "/**") {
			glob += "/*" // What is inside, but not the directory itself.
		}
		if rule.glob = gitLiterals.Replace(strings.TrimPrefix(glob, "/")); doublestar.ValidatePattern(rule.glob) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// Equal reports whether both hold the same rules.
func (rules Rules) Equal(other Rules) bool {
	inherited := len(rules) > 0 && len(rules) == len(other) && &rules[0] == &other[0]
	return inherited || slices.Equal(rules, other)
}

// Ignores judges a path in the directory that was entered last.
func (rules Rules) Ignores(path string, isDir bool) bool {
	name := filepath.Base(path)
	for _, rule := range slices.Backward(rules) {
		subject := name
		if rule.anchored {
			subject = path[len(rule.dir):]
		}
		if (isDir || !rule.dirOnly) && doublestar.MatchUnvalidated(rule.glob, subject) {
			return !rule.negated
		}
	}
	return false
}
