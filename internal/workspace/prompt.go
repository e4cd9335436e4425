package workspace

import (
	"bytes"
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
	"golang.org/x/text/encoding/unicode"
)

// The limits on instruction files: bytes of one, bytes of all, and their number.
const (
	maxFile         = 64 << 10
	maxInstructions = 256 << 10
	maxFiles        = 256
)

//go:embed prompt.md
var basePrompt string

// SystemPrompt returns the base prompt, the environment, each AGENTS.md from
// loc.Root down to loc.Directory, and then the extra files. Those are paths or
// globs, absolute or relative to loc.Directory. A missing file is skipped; one
// that cannot be read is an error, since the model would work without its rules.
func SystemPrompt(loc Location, extra []string, now time.Time) (string, error) {
	paths, err := instructionFiles(loc, extra)
	if err != nil {
		return "", err
	}
	var b strings.Builder
	b.Grow(len(basePrompt) + 512)
	b.WriteString(basePrompt)
	git := "no"
	if loc.Git {
		git = "yes"
	}
	fmt.Fprintf(&b, "\n# Environment\n\nWorking directory: %q\nWorkspace root: %q\nGit checkout: %s\nPlatform: %s\nDate (UTC): %s\n",
		loc.Directory, loc.Root, git, runtime.GOOS, now.UTC().Format(time.DateOnly))

	room, files := maxInstructions, 0
	for _, path := range paths {
		limit := min(maxFile, room)
		data, err := readHead(path, limit+1)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			return "", fmt.Errorf("read instructions: %w", err)
		}
		if len(data) == 0 {
			continue
		}
		if files++; room <= 0 || files > maxFiles {
			fmt.Fprintf(&b, "\n[Instructions from %q onwards were left out: there are too many.]\n", path)
			break
		}
		text := decode(data[:min(len(data), limit)])
		kept := strings.ToValidUTF8(text[:min(len(text), limit)], "")
		fmt.Fprintf(&b, "\n# Instructions from %q\n\n%s\n", path, kept)
		if max(len(data), len(text)) > limit {
			b.WriteString("\n[Truncated. Read the file for the rest.]\n")
		}
		room -= min(max(len(data), len(text)), limit)
	}
	return b.String(), nil
}

// instructionFiles lists the candidates in order, each once.
func instructionFiles(loc Location, extra []string) ([]string, error) {
	dir := loc.Root
	paths := []string{filepath.Join(dir, "AGENTS.md")}
	for name := range strings.FieldsFuncSeq(loc.Subpath, func(r rune) bool { return r == '/' }) {
		dir = filepath.Join(dir, name)
		paths = append(paths, filepath.Join(dir, "AGENTS.md"))
	}
	for _, pattern := range extra {
		matches, err := expand(loc.Directory, pattern)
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
func expand(dir, pattern string) ([]string, error) {
	path := absolute(dir, pattern)
	if _, err := os.Lstat(path); err == nil || !strings.ContainsAny(pattern, "*?[{") {
		return []string{path}, nil
	}
	// Split first: dir is a path, whatever characters it holds.
	base, glob := doublestar.SplitPattern(filepath.Clean(pattern))
	base = absolute(dir, base)
	if info, _ := os.Stat(base); info == nil || !info.IsDir() {
		return []string{path}, nil // Reading it tells missing from unreadable.
	}
	matches, err := doublestar.Glob(os.DirFS(base), glob, doublestar.WithFilesOnly(), doublestar.WithNoFollow())
	for i, match := range matches {
		matches[i] = filepath.Join(base, match)
	}
	slices.Sort(matches)
	return matches, err
}

var textCleaner = strings.NewReplacer("\r\n", "\n", "\x00", "")

// decode returns a file as clean UTF-8, however an editor saved it.
func decode(data []byte) string {
	if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) {
		// The decoder replaces what is malformed, and fails only without a mark.
		data, _ = unicode.UTF16(unicode.BigEndian, unicode.ExpectBOM).NewDecoder().Bytes(data)
	}
	text := strings.ToValidUTF8(strings.TrimPrefix(string(data), "\uFEFF"), "\uFFFD")
	return strings.TrimSpace(textCleaner.Replace(text))
}
