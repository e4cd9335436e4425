package permission

import (
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Covers reports whether pattern matches resource. A final " *" is optional, so that "touch *"
// covers a bare "touch". An accent matches however it is spelled, as one character or as a
// letter and a mark, since keyboards and file systems differ in that.
func Covers(pattern, resource string) bool {
	if coversAsSpelled(pattern, resource) {
		return true
	}
	if norm.NFC.IsNormalString(pattern) && norm.NFC.IsNormalString(resource) {
		return false
	}
	return coversAsSpelled(norm.NFC.String(pattern), norm.NFC.String(resource))
}

func coversAsSpelled(pattern, resource string) bool {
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
	p := 0          // position in pattern
	i := 0          // position in s
	afterStar := -1 // position in pattern after the latest star
	resume := 0     // position in s where the text that this star matches ends
	for i < len(s) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			p++
			if p == len(pattern) {
				return true
			}
			afterStar, resume = p, i
		case p < len(pattern) && pattern[p] == '?':
			_, size := utf8.DecodeRuneInString(s[i:])
			p++
			i += size
		case p < len(pattern) && pattern[p] == s[i]:
			p++
			i++
		case afterStar >= 0: // A mismatch: let the star take one more character, and try again.
			_, size := utf8.DecodeRuneInString(s[resume:])
			resume += size
			p, i = afterStar, resume
		default:
			return false
		}
	}
	return strings.Trim(pattern[p:], "*") == ""
}
