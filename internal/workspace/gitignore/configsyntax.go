package gitignore

import (
	"strings"
)

// parseConfig reads git's config syntax. It stops at a section that is malformed.
func parseConfig(text string) (settings []setting) {
	text = strings.ReplaceAll(text, "\r\n", "\n")
	var current setting
	for {
		text = strings.TrimLeft(text, " \t\n")
		switch {
		case text == "":
			return settings
		case text[0] == '#' || text[0] == ';':
			_, text, _ = strings.Cut(text, "\n")
		case text[0] == '[':
			current, text = cutSection(text[1:])
		default:
			end := strings.IndexAny(text, "=\n#;")
			if end < 0 {
				end = len(text)
			}
			// A key alone is a boolean that is set.
			current.key = lower(strings.TrimSpace(text[:end]))
			current.value = "true"
			text = text[end:]
			if strings.HasPrefix(text, "=") {
				current.value, text = cutValue(text[1:])
			}
			settings = append(settings, current)
		}
	}
}

// cutSection takes what follows an opening bracket, up to the closing one.
func cutSection(text string) (s setting, rest string) {
	end := strings.IndexAny(text, `"]`)
	if end < 0 {
		return s, ""
	}
	s.section = lower(strings.TrimSpace(text[:end]))
	if text[end] == ']' {
		return s, text[end+1:]
	}
	var name []byte
	for rest = text[end+1:]; rest != "" && rest[0] != '"'; {
		var b byte
		b, rest, _ = cutByte(rest)
		name = append(name, b)
	}
	s.subsection = string(name)
	_, rest, _ = strings.Cut(rest, "]")
	return s, rest
}

// escapes gives what a backslash makes of the byte after it, in a value.
var escapes = map[byte]string{'\n': "", 'n': "\n", 't': "\t", 'b': "\b", '"': `"`, '\\': `\`}

// cutValue takes a value, up to the end of its line or a comment.
func cutValue(text string) (value, rest string) {
	var kept []byte
	var quoted bool
	var length int // of kept, without the unquoted spaces at its end
	for rest = strings.TrimLeft(text, " \t"); rest != ""; rest = rest[1:] {
		b := rest[0]
		switch {
		case b == '\n', !quoted && (b == '#' || b == ';'):
			return string(kept[:length]), rest
		case b == '"':
			quoted = !quoted
		case b == '\\' && len(rest) > 1:
			rest = rest[1:]
			kept = append(kept, escapes[rest[0]]...)
		default:
			kept = append(kept, b)
			if !quoted && (b == ' ' || b == '\t') {
				continue
			}
		}
		length = len(kept)
	}
	return string(kept[:length]), ""
}
