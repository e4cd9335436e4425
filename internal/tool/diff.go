package tool

import (
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace/linediff"
)

// maxPatch keeps a patch within maxMetadata even if JSON escapes every byte.
const maxPatch = 20 << 10

// diffOf describes a change to a file's text. A patch that is cut to limit keeps whole
// hunks only, so that it still parses, and the counts are still those of all.
func diffOf(name, before, after string, limit int) (d session.FileDiff, cut bool) {
	label := shownPath(name)
	header := "Index: " + label + "\n" + strings.Repeat("=", 67) + "\n--- " + label + "\n+++ " + label + "\n"
	diff := linediff.Compare(before, after)
	hunks, complete := diff.Hunks(linediff.DefaultContext, limit-len(header))
	return session.FileDiff{File: name, Patch: header + hunks, Status: "modified", Additions: diff.Additions, Deletions: diff.Deletions}, !complete
}
