package model

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/secret"
)

const (
	maxFailureMessage = 2 << 10
	maxFailureBody    = 4 << 10
	// A secret under shortSecret bytes is hidden only where it is a whole
	// word, or a placeholder key such as "x" would ruin every message.
	shortSecret = 8
)

// scrub makes err safe to store and to show. It redacts secrets before it truncates
// to the final length, so that truncating never leaves part of a secret.
func scrub(err *Error, e *Endpoint, tokens ...string) *Error {
	f := &err.Failure
	f.Message = clip(f.Message, maxErrorRead)
	f.Body = clip(f.Body, maxErrorRead)
	for _, key := range append(e.secrets(), tokens...) {
		if key == "" {
			continue
		}
		pattern := spellings(key)
		f.Message = pattern.ReplaceAllLiteralString(f.Message, "[redacted]")
		f.Body = pattern.ReplaceAllLiteralString(f.Body, "[redacted]")
	}
	words := strings.FieldsFunc(f.Message, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	f.Message = clip(strings.Join(words, " "), maxFailureMessage)
	f.Body = clip(f.Body, maxFailureBody)
	return err
}

func (e *Endpoint) secrets() []string {
	var secrets []string
	if key := strings.TrimSpace(e.APIKey); key != "" {
		secrets = append(secrets, key)
	}
	for name, value := range e.Headers {
		// The last word leaves out a scheme such as Bearer.
		if words := strings.Fields(value); len(words) > 0 && secret.IsCredential(name) {
			secrets = append(secrets, words[len(words)-1])
		}
	}
	return secrets
}

// spellings matches key as it is, and as JSON or a URL may escape it.
func spellings(key string) *regexp.Regexp {
	var pattern strings.Builder
	for _, r := range key {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			pattern.WriteRune(r)
		} else {
			fmt.Fprintf(&pattern, `(?:\\*%s|(?i:\\+u%04x|%%%02x))`, regexp.QuoteMeta(string(r)), r, r)
		}
	}
	if len(key) < shortSecret {
		return regexp.MustCompile(`\b` + pattern.String() + `(?:\b|$)`)
	}
	return regexp.MustCompile(pattern.String())
}

// clip returns s as valid UTF-8 of at most limit bytes.
func clip(s string, limit int) string {
	s = validText(s)
	if len(s) <= limit {
		return s
	}
	for !utf8.RuneStart(s[limit]) {
		limit--
	}
	return strings.Clone(s[:limit])
}

func validText(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
