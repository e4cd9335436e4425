package tool

import (
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

const (
	// maxDiffInput bounds the text, from the first change to the last, that is compared.
	maxDiffInput = 256 << 10
	// maxPatch keeps a patch within maxMetadata even if JSON escapes every byte.
	maxPatch = 20 << 10
)

// fileDiff tells clients what an edit did.
type fileDiff struct {
	File      string `json:"file"`
	Patch     string `json:"patch"`
	Status    string `json:"status"`
	Additions int    `json:"additions"`
	Deletions int    `json:"deletions"`
}

// diffOf describes replacing each old in before with new. A patch that is cut
// keeps whole hunks only, so that it still parses.
func diffOf(name, before, old, new string) (d fileDiff, cut bool) {
	label := shownPath(name)
	d = fileDiff{File: name, Status: "modified", Patch: "Index: " + label + "\n" + strings.Repeat("=", 67) + "\n"}
	start, end := withContext(before, strings.Index(before, old), strings.LastIndex(before, old)+len(old))
	window := before[start:end]
	after := strings.ReplaceAll(window, old, new)
	var unified udiff.UnifiedDiff
	var err error
	if cut = max(len(window), len(after)) > maxDiffInput; !cut {
		unified, err = udiff.ToUnifiedDiff(label, label, window, udiff.Lines(window, after), udiff.DefaultContextLines)
	}
	if cut || err != nil {
		// The counts are then those of the lines that each replacement spans.
		count := strings.Count(window, old)
		d.Additions, d.Deletions = count*(strings.Count(new, "\n")+1), count*(strings.Count(old, "\n")+1)
		d.Patch += "--- " + label + "\n+++ " + label + "\n"
		return d, true
	}
	skipped := strings.Count(before[:start], "\n")
	for _, hunk := range unified.Hunks {
		hunk.FromLine += skipped
		hunk.ToLine += skipped
		for _, line := range hunk.Lines {
			switch line.Kind {
			case udiff.Insert:
				d.Additions++
			case udiff.Delete:
				d.Deletions++
			}
		}
	}
	if d.Patch += unified.String(); len(d.Patch) > maxPatch {
		d.Patch, cut = d.Patch[:strings.LastIndex(d.Patch[:maxPatch], "\n@@ ")+1], true
	}
	return d, cut
}

// withContext widens a span of text to whole lines, and by a diff's context.
func withContext(text string, start, end int) (int, int) {
	for range udiff.DefaultContextLines + 1 {
		start = max(strings.LastIndexByte(text[:start], '\n'), 0)
		if i := strings.IndexByte(text[end:], '\n'); i >= 0 {
			end += i + 1
		} else {
			end = len(text)
		}
	}
	if start > 0 {
		start++
	}
	return start, end
}
