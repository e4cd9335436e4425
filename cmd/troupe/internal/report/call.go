package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/base/term"
)

// outputLines is how much of the end of a command's output is shown.
const outputLines = 5

// Call names a tool call on one line, by the argument that matters most.
func Call(tool string, input json.RawMessage) string {
	subject := string(input)
	for _, key := range []string{"command", "pattern", "path", "url", "questions.0.question", "description", "id"} {
		if value := gjson.GetBytes(input, key); value.Type == gjson.String {
			subject = value.Str
			break
		}
	}
	if agent := gjson.GetBytes(input, "agent").Str; tool == "subagent" && agent != "" {
		subject = agent + ": " + subject
	}
	return term.Line(tool+" "+subject, lineWidth)
}

// denialWidth has room for a sandbox's denial, which ends with the config key that allows it.
const denialWidth = 500

// Outcome sums up what a call returned, in a few lines or none.
func Outcome(tool, output string, metadata json.RawMessage) []string {
	meta := gjson.ParseBytes(metadata)
	switch tool {
	case "read", "write", "question", "skill", "webfetch":
		return nil
	case "subagent":
		return []string{term.Line(meta.Get("sessionID").Str+" "+meta.Get("status").Str, lineWidth)}
	case "edit":
		file := meta.Get("files.0")
		return []string{fmt.Sprintf("+%d -%d", file.Get("additions").Int(), file.Get("deletions").Int())}
	case "glob", "grep":
		return []string{fmt.Sprintf("%d found", cmp.Or(meta.Get("count").Int(), meta.Get("matches").Int()))}
	}
	var lines []string
	for line := range strings.Lines(output) {
		if strings.TrimSpace(line) != "" {
			lines = append(lines, line)
		}
	}
	if extra := len(lines) - outputLines; extra > 1 {
		lines = append([]string{"… " + term.Count(extra, "line")}, lines[extra:]...)
	}
	for i, line := range lines {
		width := lineWidth
		if strings.HasPrefix(strings.TrimPrefix(line, "["), "The sandbox ") {
			width = denialWidth
		}
		lines[i] = term.Line(line, width)
	}
	return lines
}
