package tool

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool/match"
)

const (
	// maxMissLine is how many bytes of each of the closest lines an error shows.
	maxMissLine = 500
	// minTellingBytes is how long a newString must be for its presence to mean something.
	minTellingBytes = 16
)

// missError explains why oldString is not in text. An approved edit does not allow its
// file to be shown, so only a model that could read the file is given its lines.
func (env *Env) missError(ctx context.Context, t *target, text string, args editArgs) error {
	var b strings.Builder
	fmt.Fprintf(&b, "Could not find oldString in %s. It must match, including its indentation.", t.name())
	if env.effectOf(ctx, t.readAccess()) != session.Allow {
		return failf("%s", &b)
	}
	if len(strings.TrimSpace(args.New)) >= minTellingBytes && strings.Contains(text, args.New) {
		b.WriteString(" The file already has newString, so this edit may have been made.")
	}
	miss, ok := match.Closest(text, args.Old)
	if !ok {
		return failf("%s No lines are like it. Check the path, and read the file again.", &b)
	}
	b.WriteString("\nThe closest lines are:\n")
	for i, line := range miss.Lines {
		if len(line) > maxMissLine {
			line = prefixOf(line, maxMissLine) + "…"
		}
		fmt.Fprintf(&b, "%d: %s\n", miss.First+i, line)
	}
	return failf("%s%s", &b, miss.Difference)
}

func ambiguityError(found *match.Matches) error {
	lines := make([]string, len(found.Lines))
	for i, line := range found.Lines {
		lines[i] = strconv.Itoa(line)
	}
	where := "on line " + lines[0]
	if len(lines) > 1 {
		where = "on lines " + strings.Join(lines, ", ")
	}
	if len(lines) == match.MaxLines && found.Count > len(lines) {
		where += " and later"
	}
	// Two that overlap count as one.
	return failf("Found %d matches for oldString, %s, but expected exactly one. "+
		"Include more of the lines around it, or set replaceAll to change them all.", max(found.Count, 2), where)
}
