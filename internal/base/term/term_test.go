package term

import (
	"strings"
	"testing"
)

func TestClean(t *testing.T) {
	for text, want := range map[string]string{
		"plain\ttext, é 世界\n":      "plain\ttext, é 世界\n",
		"\x1b[2J\x1b]0;title\a":    "␛[2J␛]0;title␇",
		"rm -rf /\rls":             "rm -rf /ls",
		"a\r\nb":                   "a\nb",
		"\u009b2J \x9b2J \x7f":     "�2J �2J �",
		"safe \u202eright-to-left": "safe �right-to-left",
	} {
		if got := Clean(text); got != want {
			t.Errorf("Clean(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		"  a\n\tb  ":             "a b",
		"12345":                  "12345",
		"123456":                 "1234…",
		"1234 6":                 "1234…",
		strings.Repeat("世", 100): "世世世世…",
		"a\x1bb":                 "a␛b",
	} {
		if got := Line(text, 5); got != want {
			t.Errorf("Line(%q, 5) = %q, want %q", text, got, want)
		}
	}
}
