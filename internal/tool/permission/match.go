package permission

import (
	"strings"
	"unicode/utf8"
)

// Covers matches a resource. A final " *" is optional, so that "touch *"
// covers a bare "touch".
func Covers(pattern, resource string) bool {
	if match(pattern, resource) {
		return true
	}
	bare, ok := strings.CutSuffix(pattern, " *")
	return ok && match(bare, resource)
}

// match reports whether s matches pattern, in which "*" is any text, newlines
// and slashes included, and "?" is any one character. It never returns to an
// earlier star, so it takes at most len(pattern) steps for each byte of s.
func match(pattern, s string) bool {
	p, i := 0, 0
	afterStar, resume := -1, 0
	for i < len(s) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			if p++; p == len(pattern) {
				return true
			}
			afterStar, resume = p, i
		case p < len(pattern) && pattern[p] == '?':
			_, size := utf8.DecodeRuneInString(s[i:])
			p, i = p+1, i+size
		case p < len(pattern) && pattern[p] == s[i]:
			p, i = p+1, i+1
		case afterStar >= 0:
			_, size := utf8.DecodeRuneInString(s[resume:])
			resume += size
			p, i = afterStar, resume
		default:
			return false
		}
	}
	return strings.Trim(pattern[p:], "*") == ""
}
