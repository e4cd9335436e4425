package providers

import (
	"regexp"
	"strconv"
	"strings"
)

// mythosPreview is the version that the one model without a number behaves as.
const mythosPreview = 500

var claudeName = regexp.MustCompile(`claude-(?:[a-z]+-)?(\d{1,2})(?:[.-](\d{1,2})\b)?`)

// ClaudeVersion returns the version of one of Anthropic's models, as in 405 for 4.5, or
// zero for any other model.
func ClaudeVersion(name string) int {
	if strings.Contains(name, "claude-mythos-preview") {
		return mythosPreview
	}
	m := claudeName.FindStringSubmatch(name)
	if m == nil {
		return 0
	}
	major, _ := strconv.Atoi(m[1])
	minor, _ := strconv.Atoi(m[2])
	return 100*major + minor
}

func claudeBefore406(name string) bool { return ClaudeVersion(name) > 0 && ClaudeVersion(name) < 406 }
func claudeSince407(name string) bool  { return ClaudeVersion(name) >= 407 }
func claudeSince500(name string) bool  { return ClaudeVersion(name) >= 500 }
func claudeSince501(name string) bool  { return ClaudeVersion(name) >= 501 }
