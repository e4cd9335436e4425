package tool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/workspace/gitignore"
)

const (
	// defaultResults is how many results a search returns unless told otherwise.
	defaultResults = 100
	// maxEntries bounds the entries taken from one directory.
	maxEntries = 100_000
	// maxPattern bounds a glob or a regular expression, in bytes.
	maxPattern = 4096
	// maxAlternatives bounds what a glob's braces expand to, since each is tried in turn.
	maxAlternatives = 1024
)

// search is one walk over the files under a directory, in order of name. It
// follows no links, and leaves out .git, the data folder, what the sandbox hides and what git ignores.
type search struct {
	hidden bool // include names that begin with a dot
	depth  int  // how many levels to look at; zero for all
	// visit gets each path relative to the directory, and returns false to stop.
	visit func(ctx context.Context, rel string, entry fs.DirEntry) bool

	start   string
	data    fs.FileInfo
	sandbox *policy.Policy
	partial int // files and directories that were not searched in full
}

// run walks t until done or ctx ends.
func (s *search) run(ctx context.Context, env *Env, t *target) {
	s.start = t.real
	s.data = env.dataDir()
	if !t.kept {
		s.sandbox = env.Sandbox
	}
	s.walk(ctx, "", gitignore.Above(t.root, t.real), 1)
}

func (s *search) walk(ctx context.Context, rel string, rules gitignore.Rules, level int) bool {
	dir := filepath.Join(s.start, rel)
	entries := s.list(dir)
	if len(entries) > 0 {
		rules = rules.Enter(dir)
	}
	for _, entry := range entries {
		name := entry.Name()
		switch {
		case ctx.Err() != nil:
			return false
		case name == ".git":
			continue
		case name[0] == '.' && !s.hidden:
			continue
		case s.sandbox.CheckRead(filepath.Join(dir, name)) != nil:
			continue
		case rules.Ignores(filepath.Join(dir, name), entry.IsDir()):
			continue
		case !entry.IsDir():
			if !s.visit(ctx, filepath.Join(rel, name), entry) {
				return false
			}
		case level != s.depth:
			if !s.walk(ctx, filepath.Join(rel, name), rules, level+1) {
				return false
			}
		}
	}
	return true
}

func (s *search) list(dir string) []fs.DirEntry {
	f, info, err := openListed(dir)
	if err != nil {
		s.partial++
		return nil
	}
	defer f.Close()
	if os.SameFile(info, s.data) {
		return nil
	}
	entries, cut, err := listDir(f)
	if cut || err != nil {
		s.partial++
	}
	return entries
}

// notes says what the results in p leave out. It is empty if they are complete.
func (s *search) notes(ctx context.Context, p *page) (notes string) {
	if p.truncated {
		notes += fmt.Sprintf("\n(Results are truncated: showing first %d results. Narrow the path or the pattern.)",
			p.count)
	}
	if ctx.Err() != nil {
		notes += "\n(The search timed out before it had seen every file. Narrow the path.)"
	}
	if s.partial > 0 {
		notes += fmt.Sprintf("\n(%d files or directories were unreadable, or too large to search in full.)", s.partial)
	}
	return notes
}

// listDir returns up to maxEntries entries sorted by name, and whether there are more.
func listDir(dir *os.File) (entries []fs.DirEntry, cut bool, err error) {
	entries, err = dir.ReadDir(maxEntries + 1)
	if err == io.EOF {
		err = nil
	}
	cut = len(entries) > maxEntries
	entries = entries[:min(len(entries), maxEntries)]
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, cut, err
}

// searchable checks that t is there now, and reports whether it is a directory.
func searchable(t *target) (isDir bool, err error) {
	info, err := os.Lstat(t.real)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return false, failf("Search path not found: %s", t.name())
	}
	if err != nil {
		return false, fileError(t.name(), err)
	}
	return info.IsDir(), nil
}

// checkGlob refuses a glob that is malformed or too costly.
func checkGlob(glob string) error {
	alternatives := 1
	for _, group := range strings.Split(glob, "{")[1:] {
		alternatives = min(alternatives*(strings.Count(group, ",")+1), maxAlternatives+1)
	}
	switch {
	case len(glob) > maxPattern || alternatives > maxAlternatives:
		return failf("The glob is too large: the limits are %d bytes and %d alternatives.", maxPattern, maxAlternatives)
	case glob == "" || !doublestar.ValidatePattern(glob):
		return failf("Invalid glob %q: it is empty, or has an unclosed bracket or brace.", glob)
	}
	return nil
}

// atAnyDepth makes a glob without a slash match a name in any directory.
func atAnyDepth(glob string) string {
	if strings.Contains(glob, "/") {
		return strings.TrimPrefix(glob, "./")
	}
	return "**/" + glob
}

// shownPath quotes a path that would not read as one line of text.
func shownPath(path string) string {
	if !utf8.ValidString(path) || strings.ContainsFunc(path, unicode.IsControl) {
		return strconv.Quote(path)
	}
	return path
}
