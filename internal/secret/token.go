package secret

import (
	"strings"
	"unicode"

	"github.com/troupe/troupe/internal/identity/token"
)

// redactTokens finds users' tokens by their form, since a host has only their hashes.
func redactTokens(text string) string {
	if !strings.Contains(text, token.Prefix) {
		return text
	}
	var out strings.Builder
	for {
		i := strings.Index(text, token.Prefix)
		if i < 0 {
			return out.String() + text
		}
		out.WriteString(text[:i])
		text = text[i:]
		if len(text) >= token.Length && token.Is(text[:token.Length]) {
			out.WriteString(placeholder)
			text = text[token.Length:]
		} else {
			out.WriteString(token.Prefix)
			text = text[len(token.Prefix):]
		}
	}
}

// cutTokenStart splits off an end that may be the start of a token. The prefix's first letter
// counts only where it begins a word, or live output would often lack its last letter.
func cutTokenStart(text string) (before, start string) {
	for i := max(0, len(text)-token.Length+1); i < len(text); i++ {
		endsWord := i == len(text)-1 && i > 0 && unicode.IsLetter(rune(text[i-1]))
		if token.Begins(text[i:]) && !endsWord {
			return text[:i], text[i:]
		}
	}
	return text, ""
}
