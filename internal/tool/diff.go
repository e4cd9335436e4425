package tool

import (
	"strings"

	"github.com/troupe/troupe/internal/linediff"
)

// maxPatch keeps a patch within maxMetadata even if JSON escapes every byte.
const maxPatch = 20 << 10

// fileDiff tells clients what an edit did.
type fileDiff struct {
	File      string `json:"file"`
	Patch     string `json:"patch"`
	Status    string `json:"status"`
	Additions int    `json:"additions"`
	Deletions int    `json:"deletions"`
}

// diffOf describes a change to a file's text. A patch that is cut keeps whole
// hunks only, so that it still parses, and the counts are still those of all.
func diffOf(name, before, after string) (d fileDiff, cut bool) {
	label := shownPath(name)
	header := "Index: " + label + "\n" + strings.Repeat("=", 67) + "\n--- " + label + "\n+++ " + label + "\n"
	diff := linediff.Compare(before, after)
	hunks, complete := diff.Hunks(linediff.DefaultContext, maxPatch-len(header))
	return fileDiff{File: name, Patch: header + hunks, Status: "modified", Additions: diff.Additions, Deletions: diff.Deletions}, !complete
}
