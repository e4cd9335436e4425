package linediff

import (
	"bytes"
	"compress/zlib"
	"encoding/ascii85"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/troupe/troupe/actors/session"
)

// Git writes binary data in base 85 with digits of its own, at most 52 bytes to a line.
// Each line begins with a letter that gives its length.
const (
	gitDigits  = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
	gitLengths = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
)

// Exact is [File] with a patch from which "git apply" makes the very bytes of to. The patch is
// valid UTF-8, so a change to any other text gets git's binary form. It is empty only if
// the change is to permissions that git does not record.
func Exact(name string, from, to *Version) session.FileDiff {
	file := session.FileDiff{File: name, Status: Status(from, to)}
	if from != nil && to != nil {
		if from.Text == to.Text && from.gitMode() == to.gitMode() {
			return file
		}
		if from.Mode&fs.ModeSymlink != to.Mode&fs.ModeSymlink { // Git cannot turn one kind into the other.
			removed, added := Exact(name, from, nil), Exact(name, nil, to)
			file.Deletions = removed.Deletions
			file.Additions = added.Additions
			file.Patch = removed.Patch + added.Patch
			return file
		}
	}
	if from.text() == to.text() {
		file.Patch = gitHeader(name, from, to, shortID)
		return file
	}
	if !IsBinary(from.text()) && !IsBinary(to.text()) {
		d := Compare(from.text(), to.text())
		file.Additions = d.Additions
		file.Deletions = d.Deletions
		hunks, _ := d.Hunks(DefaultContext, math.MaxInt)
		if utf8.ValidString(hunks) {
			file.Patch = gitHeader(name, from, to, shortID) + fileLabels(label("a/"+name, from), label("b/"+name, to)) + hunks
			return file
		}
	}
	// The second literal is for "git apply --reverse".
	file.Patch = gitHeader(name, from, to, fullID) + "GIT binary patch\n" + literal(to.text()) + literal(from.text())
	return file
}

// literal returns a hunk of a binary patch that holds all of content.
func literal(content string) string {
	var packed bytes.Buffer
	w := zlib.NewWriter(&packed)
	_, _ = w.Write([]byte(content)) // A Buffer does not fail.
	_ = w.Close()

	var hunk strings.Builder
	fmt.Fprintf(&hunk, "literal %d\n", len(content))
	for line := range slices.Chunk(packed.Bytes(), len(gitLengths)) {
		hunk.WriteByte(gitLengths[len(line)-1])
		for group := range slices.Chunk(line, 4) {
			var word [4]byte
			copy(word[:], group)
			digits := [5]byte{'!', '!', '!', '!', '!'}
			if word != [4]byte{} { // Ascii85 has a short form for zeros, which git lacks.
				ascii85.Encode(digits[:], word[:])
			}
			for _, digit := range digits {
				hunk.WriteByte(gitDigits[digit-'!'])
			}
		}
		hunk.WriteByte('\n')
	}
	return hunk.String() + "\n"
}
