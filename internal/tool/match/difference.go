package match

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxQuotedBytes bounds each side of a difference that is quoted.
const maxQuotedBytes = 60

// lineNumber matches what read, and the tools of other agents, put before a line.
var lineNumber = regexp.MustCompile(`^\s*\d+(: ?|\t|\| ?|→)`)

// difference says how line differs from wanted, as the rest of a sentence.
func difference(line, wanted string) string {
	body, wantedBody := strings.TrimLeft(line, " \t"), strings.TrimLeft(wanted, " \t")
	unspaced := func(s string) string { return strings.Join(strings.FieldsFunc(s, unicode.IsSpace), "") }
	switch {
	case lineNumber.MatchString(wanted) && !lineNumber.MatchString(line):
		return "does not begin with a line number; leave those out of oldString and newString"
	case wantedBody != "" && strings.HasPrefix(body, wantedBody) && indentation(line) != indentation(wanted):
		return fmt.Sprintf("is indented with %s, but oldString has %s", indentation(line), indentation(wanted))
	case body == "":
		return "is empty, but not in oldString"
	case wantedBody == "":
		return "is not empty, as it is in oldString"
	}
	kind := "differs"
	if strings.Contains(unspaced(body), unspaced(wantedBody)) && !strings.Contains(body, wantedBody) {
		kind = "differs in its spaces or tabs"
	} else if strings.EqualFold(body, wantedBody) {
		kind = "differs in case"
	}
	has, wants := firstDifference(body, wantedBody)
	return fmt.Sprintf("%s: the file has %q where oldString has %q", kind, has, wants)
}

func indentation(line string) string {
	blanks := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
	tabs := strings.Count(blanks, "\t")
	spaces := len(blanks) - tabs
	switch {
	case blanks == "":
		return "no blanks"
	case tabs == 0:
		return counted(spaces, "space")
	case spaces == 0:
		return counted(tabs, "tab")
	}
	return fmt.Sprintf("%s and %s (%.40q)", counted(tabs, "tab"), counted(spaces, "space"), blanks)
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// firstDifference returns both texts from a little before the place where they part. wanted
// may begin inside line.
func firstDifference(line, wanted string) (has, wants string) {
	const lead = maxQuotedBytes / 4
	if i := strings.Index(line, wanted[:min(len(wanted), lead)]); i > 0 && line[i:] != wanted {
		line = line[i:]
	}
	same := 0
	for same < min(len(line), len(wanted)) && line[same] == wanted[same] {
		same++
	}
	from := max(0, same-lead)
	for from > 0 && !utf8.RuneStart(line[from]) {
		from--
	}
	quoted := func(s string) string { return strings.ToValidUTF8(s[from:min(len(s), from+maxQuotedBytes)], "") }
	return quoted(line), quoted(wanted)
}
