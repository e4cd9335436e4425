package linediff

import (
	"crypto/sha1"
	"fmt"
	"io/fs"
	"strings"
	"unicode/utf8"

	"github.com/troupe/troupe/actors/session"
)

// binaryProbe is how far git looks for a zero byte to call a file binary.
const binaryProbe = 8000

// The lengths of an object's name in a patch. A binary patch needs the full one.
const (
	shortID = 7
	fullID  = 2 * sha1.Size
)

// A Version is a file on one side of a change.
type Version struct {
	// Mode tells a link from a file, and has the permissions.
	Mode fs.FileMode
	// Text is the file's content, or the link's target.
	Text string
}

// IsBinary reports whether git would call text binary.
func IsBinary(text string) bool {
	return strings.IndexByte(text[:min(len(text), binaryProbe)], 0) >= 0
}

// File describes the change to a file, with a patch that "git apply" takes. A nil
// version is a file that does not exist. A binary file has neither patch nor
// counts. A patch of over limit bytes is left out, and its counts are kept.
func File(name string, from, to *Version, context, limit int) session.FileDiff {
	file := session.FileDiff{File: name, Status: Status(from, to)}
	if IsBinary(from.text()) || IsBinary(to.text()) {
		return file
	}
	d := Compare(from.text(), to.text())
	file.Additions = d.Additions
	file.Deletions = d.Deletions
	header := gitHeader(name, from, to, shortID)
	if len(d.Edits) > 0 {
		header += fileLabels(label("a/"+name, from), label("b/"+name, to))
	}
	hunks, complete := d.Hunks(context, limit)
	patch := strings.ToValidUTF8(header+hunks, "\uFFFD")
	if complete && len(patch) <= limit {
		file.Patch = patch
	}
	return file
}

// Text describes a change to a file's text, with the "Index:" header that OpenCode's
// clients expect of a tool. A patch that is cut to limit bytes keeps whole hunks
// only, so that it still parses, and the counts still cover the whole change.
func Text(name, before, after string, limit int) (file session.FileDiff, cut bool) {
	header := "Index: " + quote(name) + "\n" + strings.Repeat("=", 67) + "\n" + fileLabels(quote(name), quote(name))
	d := Compare(before, after)
	hunks, complete := d.Hunks(DefaultContext, limit-len(header))
	file = session.FileDiff{
		File:      name,
		Patch:     header + hunks,
		Status:    "modified",
		Additions: d.Additions,
		Deletions: d.Deletions,
	}
	return file, !complete
}

// Status returns "added", "deleted" or "modified".
func Status(from, to *Version) string {
	switch {
	case from == nil:
		return "added"
	case to == nil:
		return "deleted"
	}
	return "modified"
}

func fileLabels(from, to string) string { return "--- " + from + "\n+++ " + to + "\n" }

// gitHeader returns the lines with which git begins the patch of a file.
func gitHeader(name string, from, to *Version, idLength int) string {
	text := "diff --git " + quote("a/"+name) + " " + quote("b/"+name) + "\n"
	var mode string
	switch {
	case from == nil:
		text += "new file mode " + to.gitMode() + "\n"
	case to == nil:
		text += "deleted file mode " + from.gitMode() + "\n"
	case from.gitMode() != to.gitMode():
		text += "old mode " + from.gitMode() + "\nnew mode " + to.gitMode() + "\n"
	default:
		mode = " " + to.gitMode()
	}
	if from != nil && to != nil && from.Text == to.Text {
		return text
	}
	return text + "index " + from.gitID()[:idLength] + ".." + to.gitID()[:idLength] + mode + "\n"
}

func (v *Version) text() string {
	if v == nil {
		return ""
	}
	return v.Text
}

func (v *Version) gitMode() string {
	switch {
	case v.Mode&fs.ModeSymlink != 0:
		return "120000"
	case v.Mode&0o100 != 0:
		return "100755"
	}
	return "100644"
}

// gitID returns the name that git gives to a file's content.
func (v *Version) gitID() string {
	if v == nil {
		return strings.Repeat("0", fullID)
	}
	sum := sha1.New()
	fmt.Fprintf(sum, "blob %d\x00%s", len(v.Text), v.Text)
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// label names one side of a patch. Git ends a name that has a space with a tab.
func label(name string, v *Version) string {
	switch {
	case v == nil:
		return "/dev/null"
	case strings.Contains(name, " "):
		return quote(name) + "\t"
	}
	return quote(name)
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
