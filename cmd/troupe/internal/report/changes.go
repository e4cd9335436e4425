package report

import (
	"fmt"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/term"
)

// pathWidth is more than any path needs.
const pathWidth = 4096

// Caveats says, one line each, where a session's patch is not just what the session has done.
func Caveats(c session.Changes) string {
	var b strings.Builder
	for _, u := range c.Omitted {
		fmt.Fprintf(&b, "Not in the patch: %s (%s)\n", term.Line(u.Name, pathWidth), term.Clean(u.Reason))
	}
	for _, file := range c.Mixed {
		fmt.Fprintf(&b, "The patch also has what someone else changed between two calls in %s\n", term.Line(file, pathWidth))
	}
	if b.Len() == 0 && len(c.Files) == 0 {
		return "The session has changed no files.\n"
	}
	return b.String()
}
