package snapshot

import (
	"bytes"
	"context"
	"crypto/sha1"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/troupe/troupe/actors/session"
)

const (
	// maxPatch bounds the patch of one file, and maxPatches those of one Diff.
	maxPatch   = 1 << 20
	maxPatches = 8 << 20
)

// Diff describes the files that Changed would report, or those of them that
// are in only if that is not nil. A binary file has neither patch nor counts.
// A patch that is past a limit is left out, and its counts are kept.
func (s *Store) Diff(ctx context.Context, root, from, to string, only []string, contextLines int) ([]session.FileDiff, error) {
	diffs := []session.FileDiff{}
	err := s.view(ctx, root, func(_ *workspace, r *reader) error {
		deltas, err := r.compare(ctx, from, to, only)
		if err != nil {
			return err
		}
		room := maxPatches
		for _, d := range deltas {
			if err := ctx.Err(); err != nil {
				return err
			}
			diff, err := r.describe(d, contextLines)
			if err != nil {
				return fmt.Errorf("compare %q: %w", d.file, err)
			}
			if len(diff.Patch) > min(maxPatch, room) {
				diff.Patch = ""
			}
			diffs, room = append(diffs, diff), room-len(diff.Patch)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return diffs, nil
}

func (r *reader) describe(d delta, contextLines int) (session.FileDiff, error) {
	diff := session.FileDiff{File: d.file, Status: "modified"}
	if d.from.kind == absent {
		diff.Status = "added"
	} else if d.to.kind == absent {
		diff.Status = "deleted"
	}
	old, err := r.content(d.from)
	if err != nil {
		return diff, err
	}
	now, err := r.content(d.to)
	if err != nil || bytes.IndexByte(old, 0) >= 0 || bytes.IndexByte(now, 0) >= 0 {
		return diff, err
	}
	before, after := string(old), string(now)
	contextLines = max(0, min(contextLines, strings.Count(before, "\n")+1))
	unified, err := udiff.ToUnifiedDiff("", "", before, udiff.Lines(before, after), contextLines)
	if err != nil {
		return diff, err
	}
	patch := []byte(header(d, old, now))
	if len(unified.Hunks) > 0 {
		patch = fmt.Appendf(patch, "--- %s\n+++ %s\n", label("a/", d.file, d.from), label("b/", d.file, d.to))
	}
	for _, hunk := range unified.Hunks {
		patch = appendHunk(patch, hunk, &diff)
	}
	diff.Patch = strings.ToValidUTF8(string(patch), "\uFFFD")
	return diff, nil
}

// appendHunk prints a hunk and adds it to the counts of the hunks before it.
// udiff's own printer misnumbers a hunk that has no lines on one side.
func appendHunk(patch []byte, hunk *udiff.Hunk, counts *session.FileDiff) []byte {
	var body []byte
	var kept, added, deleted int
	for _, line := range hunk.Lines {
		switch line.Kind {
		case udiff.Insert:
			body, added = append(body, '+'), added+1
		case udiff.Delete:
			body, deleted = append(body, '-'), deleted+1
		default:
			body, kept = append(body, ' '), kept+1
		}
		if body = append(body, line.Content...); !strings.HasSuffix(line.Content, "\n") {
			body = append(body, "\n\\ No newline at end of file\n"...)
		}
	}
	toLine := hunk.FromLine + counts.Additions - counts.Deletions
	counts.Additions, counts.Deletions = counts.Additions+added, counts.Deletions+deleted
	return fmt.Appendf(patch, "@@ -%s +%s @@\n%s", span(hunk.FromLine, kept+deleted), span(toLine, kept+added), body)
}

func span(first, lines int) string {
	switch lines {
	case 0:
		return fmt.Sprint(first-1, ",0")
	case 1:
		return fmt.Sprint(first)
	}
	return fmt.Sprint(first, ",", lines)
}

// header returns the lines with which git begins the patch of a file.
func header(d delta, old, now []byte) string {
	text := "diff --git " + quote("a/"+d.file) + " " + quote("b/"+d.file) + "\n"
	var mode string
	switch from, to := gitMode(d.from), gitMode(d.to); {
	case d.from.kind == absent:
		text += "new file mode " + to + "\n"
	case d.to.kind == absent:
		text += "deleted file mode " + from + "\n"
	case from != to:
		text += "old mode " + from + "\nnew mode " + to + "\n"
	default:
		mode = " " + to
	}
	if d.from.key == d.to.key {
		return text
	}
	return text + "index " + gitID(d.from, old) + ".." + gitID(d.to, now) + mode + "\n"
}

func gitMode(s state) string {
	switch {
	case s.kind == link:
		return "120000"
	case s.perm&0o100 != 0:
		return "100755"
	}
	return "100644"
}

// gitID returns the short name that git gives to a file's content.
func gitID(s state, content []byte) string {
	if s.kind == absent {
		return "0000000"
	}
	sum := sha1.New()
	fmt.Fprintf(sum, "blob %d\x00%s", len(content), content)
	return fmt.Sprintf("%x", sum.Sum(nil))[:7]
}

// label names one side of a patch. Git ends a name that has a space with a tab.
func label(side, file string, s state) string {
	switch {
	case s.kind == absent:
		return "/dev/null"
	case strings.Contains(file, " "):
		return quote(side+file) + "\t"
	}
	return quote(side + file)
}

// quote escapes a name that would not read as one line of text, as git reads it.
func quote(name string) string {
	valid := utf8.ValidString(name)
	var escaped []byte
	for _, b := range []byte(name) {
		switch {
		case b == '"', b == '\\':
			escaped = append(escaped, '\\', b)
		case b < ' ', b == 0x7f, b >= utf8.RuneSelf && !valid:
			escaped = fmt.Appendf(escaped, `\%03o`, b)
		default:
			escaped = append(escaped, b)
		}
	}
	if len(escaped) == len(name) {
		return name
	}
	return `"` + string(escaped) + `"`
}
