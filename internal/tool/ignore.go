package tool

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// maxIgnoreFile is how many bytes of an ignore file count.
const maxIgnoreFile = 256 << 10

// ignoreRule is one line of a .gitignore file.
type ignoreRule struct {
	dir      string // where it applies, with a final slash
	glob     string
	anchored bool // glob matches the path from dir, not just the name
	dirOnly  bool
	negated  bool
}

// ignoreRules are in order of rising precedence.
type ignoreRules []ignoreRule

// enter returns the rules that hold in dir, given those of its parent.
func (rules ignoreRules) enter(dir string) ignoreRules {
	if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
		rules = ignoreRules{}.with(dir, ".git/info/exclude") // A checkout starts afresh.
	}
	return rules.with(dir, ".gitignore")
}

// gitLiterals escapes the braces that doublestar would expand and git does not.
var gitLiterals = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`)

// with adds the rules of a file in dir. Like git, it passes over one that it cannot read.
func (rules ignoreRules) with(dir, file string) ignoreRules {
	f, _, err := openPlain(filepath.Join(dir, file))
	if err != nil {
		return rules
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, maxIgnoreFile))
	rules, dir = slices.Clip(rules), strings.TrimSuffix(dir, "/")+"/"
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\uFEFF")) {
		glob := strings.TrimRight(line, " \r\n")
		if glob == "" || glob[0] == '#' {
			continue
		}
		if strings.HasSuffix(glob, `\`) && strings.HasPrefix(line[len(glob):], " ") {
			glob += " "
		}
		rule := ignoreRule{dir: dir}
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

func (rules ignoreRules) ignores(path string, isDir bool) bool {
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
