// Package gitignore says which paths git would ignore.
//
// It agrees with git check-ignore: it reads .gitignore files, info/exclude, the
// user's global file and core.ignoreCase, and never ignores what the index tracks.
// It runs no program, uses bounded memory, and never blocks on a special file.
// Like git, it passes over an ignore file that it cannot read.
//
// Callers enter each directory on the way down, and do not descend into one that
// is ignored.
package gitignore

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/base/safefile"
	"github.com/troupe/troupe/internal/workspace"
)

// maxFile is how many bytes of an ignore file or a config file count.
const maxFile = 1 << 20

// pattern is one line of an ignore file.
type pattern struct {
	line     string
	dir      string // where it applies, with a final slash
	glob     glob
	anchored bool // glob matches the path from dir, not just the name
	dirOnly  bool
	negated  bool
}

// Rules are those that hold in one directory. The zero value ignores nothing.
type Rules struct {
	patterns []pattern // in order of rising precedence
	// root is the top of the checkout, with a final slash, and index what it tracks.
	root     string
	index    *index
	foldCase bool
	// excluded marks a directory that only its tracked files keep from being ignored.
	excluded bool
}

// Above returns the rules to call [Rules.Enter] on, for a walk that starts at dir. dir
// is root or lies below it. The caller asked for dir by name, so dir itself is never
// ignored.
func Above(root, dir string) Rules {
	var rules Rules
	below, inside := strings.CutPrefix(dir, withSlash(root))
	if !inside || below == "" {
		return rules
	}
	for name := range strings.SplitSeq(below, "/") {
		rules = rules.load(root)
		root = filepath.Join(root, name)
	}
	rules.patterns = append(slices.Clip(rules.patterns), unignore(dir, rules.foldCase))
	return rules
}

// unignore returns a pattern that un-ignores dir, whatever earlier patterns say.
func unignore(dir string, foldCase bool) pattern {
	var escaped strings.Builder
	for _, b := range []byte(filepath.Base(dir)) {
		escaped.Write([]byte{'\\', b})
	}
	p, _ := parsePattern("!/"+escaped.String(), withSlash(filepath.Dir(dir)), foldCase) // Every byte is escaped.
	return p
}

// Enter returns the rules that hold in dir, given those of its parent.
func (r Rules) Enter(dir string) Rules {
	r.excluded = r.excluded || r.match(strings.TrimSuffix(dir, "/"), true)
	return r.load(dir)
}

// load adds what dir's own files say.
func (r Rules) load(dir string) Rules {
	dir = withSlash(dir)
	if own, shared := workspace.GitDirs(dir); own != "" {
		r = checkoutRules(dir, own, shared) // A nested checkout does not inherit rules.
	}
	return r.with(dir, readText(dir+".gitignore", safefile.NoFollow))
}

func checkoutRules(root, own, shared string) Rules {
	c := readConfig(own, shared)
	r := Rules{root: root, foldCase: c.ignoreCase}
	r.index = loadIndex(filepath.Join(own, "index"), c.hashSize, c.ignoreCase)
	if c.excludesFile != "" {
		r = r.with(root, readText(absolute(root, c.excludesFile), 0))
	}
	return r.with(root, readText(filepath.Join(shared, "info/exclude"), 0))
}

// with adds the patterns in text, which apply in dir.
func (r Rules) with(dir, text string) Rules {
	r.patterns = slices.Clip(r.patterns)
	for line := range strings.SplitSeq(text, "\n") {
		if p, ok := parsePattern(strings.TrimSuffix(line, "\r"), dir, r.foldCase); ok {
			r.patterns = append(r.patterns, p)
		}
	}
	return r
}

func parsePattern(line, dir string, foldCase bool) (p pattern, ok bool) {
	text, _, _ := strings.Cut(line, "\x00")
	text = trimSpaces(text)
	if text == "" || text[0] == '#' {
		return p, false
	}
	p = pattern{line: line, dir: dir}
	text, p.negated = strings.CutPrefix(text, "!")
	text, p.dirOnly = strings.CutSuffix(text, "/")
	p.anchored = strings.Contains(text, "/")
	p.glob, ok = compile(strings.TrimPrefix(text, "/"), foldCase)
	return p, ok
}

// trimSpaces removes the final spaces that no backslash escapes.
func trimSpaces(line string) string {
	trimmed := strings.TrimRight(line, " ")
	backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`))
	if backslashes%2 == 1 && trimmed != line {
		return trimmed + " "
	}
	return trimmed
}

// Equal reports whether both give the same answers.
func (r Rules) Equal(other Rules) bool {
	if r.root != other.root || r.index != other.index || r.foldCase != other.foldCase || r.excluded != other.excluded {
		return false
	}
	if len(r.patterns) > 0 && len(r.patterns) == len(other.patterns) && &r.patterns[0] == &other.patterns[0] {
		return true // Both share the slice of a common parent.
	}
	return slices.EqualFunc(r.patterns, other.patterns, func(a, b pattern) bool {
		return a.line == b.line && a.dir == b.dir
	})
}

// Ignores reports whether git ignores path, an entry of the directory that was entered
// last. A directory that holds a tracked file is not ignored.
func (r Rules) Ignores(path string, isDir bool) bool {
	if !r.excluded && !r.match(path, isDir) {
		return false
	}
	return !r.index.tracks(r.fold(path[len(r.root):]))
}

// match reports whether the last pattern that matches path ignores it.
func (r Rules) match(path string, isDir bool) bool {
	path = r.fold(path)
	name := filepath.Base(path)
	for i := len(r.patterns) - 1; i >= 0; i-- {
		p := &r.patterns[i]
		subject := name
		if p.anchored {
			subject = path[len(p.dir):]
		}
		if (isDir || !p.dirOnly) && p.glob.matches(subject) {
			return !p.negated
		}
	}
	return false
}

func (r Rules) fold(path string) string {
	if r.foldCase {
		return lower(path)
	}
	return path
}

func withSlash(dir string) string { return strings.TrimSuffix(dir, "/") + "/" }

func absolute(base, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(base, path)
}

// readText returns the whole lines in the first maxFile bytes of a file, or "" if it
// cannot be read. Like git, it skips a UTF-8 byte order mark and decodes nothing.
func readText(path string, flags safefile.Flags) string {
	data, info, err := safefile.ReadHead(path, maxFile, flags)
	if err != nil {
		return ""
	}
	text := string(data)
	if info.Size() > maxFile {
		text = text[:strings.LastIndexByte(text, '\n')+1] // Half a pattern would match other files.
	}
	return strings.TrimPrefix(text, "\uFEFF")
}
