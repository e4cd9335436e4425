package workspace

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/troupe/troupe/internal/base/safefile"
	"github.com/troupe/troupe/internal/base/text"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

// The limits on instruction files: bytes of one, bytes of all, and their number.
const (
	maxFile         = 64 << 10
	maxInstructions = 256 << 10
	maxFiles        = 256
)

const agentsFile = "AGENTS.md"

//go:embed prompt.md
var basePrompt string

// Prompt returns a system prompt: base, or the default if that is empty, then the
// environment, then the instruction files that patterns name. Those are paths or
// globs, absolute or relative to loc.Directory. A missing file is skipped; one
// that cannot be read is an error, since the model would work without its rules.
// In place of one that sandbox refuses, the model is told why.
func Prompt(base string, loc Location, patterns []string, now time.Time, sandbox safefile.Check) (string, error) {
	paths, err := Files(loc, patterns)
	if err != nil {
		return "", err
	}
	if base == "" {
		base = basePrompt
	}
	var b strings.Builder
	b.Grow(len(base) + 512)
	b.WriteString(strings.TrimRight(base, "\n"))
	b.WriteString("\n")
	git := "no"
	if loc.Git {
		git = "yes"
	}
	fmt.Fprintf(&b,
		"\n# Environment\n\nWorking directory: %q\nWorkspace root: %q\nGit checkout: %s\nPlatform: %s\nDate (UTC): %s\n",
		loc.Directory, loc.Root, git, runtime.GOOS, now.UTC().Format(time.DateOnly))

	if err := writeInstructions(&b, paths, maxInstructions, sandbox); err != nil {
		return "", err
	}
	return b.String(), nil
}

// writeInstructions appends a section for each file that exists, within the limits and room bytes.
func writeInstructions(b *strings.Builder, paths []string, room int, sandbox safefile.Check) error {
	files := 0
	for _, path := range paths {
		limit := min(maxFile, room)
		data, _, err := safefile.ReadHeadChecked(path, limit+1, 0, sandbox)
		denial, denied := errors.AsType[*policy.Denial](err)
		switch {
		case denied:
			fmt.Fprintf(b, "\n[The instructions in %q were left out: %v.]\n", path, denial)
		case err == nil, errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR), errors.Is(err, safefile.ErrNotRegular):
		default:
			return fmt.Errorf("read instructions: %w", err)
		}
		if len(data) == 0 {
			continue
		}
		files++
		if room <= 0 || files > maxFiles {
			fmt.Fprintf(b, "\n[Instructions from %q onwards were left out: there are too many.]\n", path)
			break
		}
		content := instructionText(data[:min(len(data), limit)])
		kept := strings.ToValidUTF8(content[:min(len(content), limit)], "")
		fmt.Fprintf(b, "\n# Instructions from %q\n\n%s\n", path, kept)
		size := max(len(data), len(content))
		if size > limit {
			b.WriteString("\n[Truncated. Read the file for the rest.]\n")
		}
		room -= min(size, limit)
	}
	return nil
}

// AgentsFiles returns the paths at which an AGENTS.md applies to loc, outermost first.
func AgentsFiles(loc Location) []string {
	paths := loc.Levels()
	for i, dir := range paths {
		paths[i] = filepath.Join(dir, agentsFile)
	}
	return paths
}

// Files lists, in order and each once, the files that patterns name. They need not exist.
func Files(loc Location, patterns []string) ([]string, error) {
	var paths []string
	for _, pattern := range patterns {
		matches, err := expand(loc, pattern)
		if err != nil {
			return nil, fmt.Errorf("instructions %q: %w", pattern, err)
		}
		paths = append(paths, matches...)
	}
	seen := make(map[string]bool, len(paths))
	return slices.DeleteFunc(paths, func(path string) bool {
		repeated := seen[path]
		seen[path] = true
		return repeated
	}), nil
}

// expand returns the file that pattern names, or else those that it matches.
func expand(loc Location, pattern string) ([]string, error) {
	dir := loc.Directory
	path := absolute(dir, pattern)
	// An AGENTS.md's path is no glob, whatever characters its directory holds.
	if !strings.ContainsAny(pattern, "*?[{") || slices.Contains(AgentsFiles(loc), path) {
		return []string{path}, nil
	}
	if _, err := os.Lstat(path); err == nil {
		return []string{path}, nil
	}
	// Split before joining with dir, so that characters in dir are never read as a glob.
	base, glob := doublestar.SplitPattern(filepath.Clean(pattern))
	base = absolute(dir, base)
	if info, _ := os.Stat(base); info == nil || !info.IsDir() {
		return []string{path}, nil // The caller's read will show whether it is missing or unreadable.
	}
	matches, err := doublestar.Glob(os.DirFS(base), glob, doublestar.WithFilesOnly(), doublestar.WithNoFollow())
	for i, match := range matches {
		matches[i] = filepath.Join(base, match)
	}
	slices.Sort(matches)
	return matches, err
}

var textCleaner = strings.NewReplacer("\r\n", "\n", "\x00", "")

// instructionText returns a file as valid UTF-8 with LF line endings.
func instructionText(data []byte) string {
	valid := strings.ToValidUTF8(text.Decode(data), "\uFFFD")
	return strings.TrimSpace(textCleaner.Replace(valid))
}
