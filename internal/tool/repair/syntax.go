package repair

import (
	"encoding/json"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
)

const (
	fence      = "```"
	jsonBlanks = " \t\r\n"
)

// pythonConstants are what a model writes if it thinks in Python.
var pythonConstants = map[string]string{"True": "true", "False": "false", "None": "null"}

// parse reads one whole JSON value. It allows a Markdown fence, and what Python and
// JavaScript allow. Unlike libraries that repair JSON, it never closes what is open:
// half a command or half a file must not pass for a whole one.
func parse(text string) (gjson.Result, bool) {
	text = strings.TrimSpace(text)
	if !json.Valid([]byte(text)) {
		text = standardize(unfence(text))
		if !json.Valid([]byte(text)) {
			return gjson.Result{}, false
		}
	}
	return gjson.Parse(text), true
}

// withoutEcho drops what gateways add to the input when they join its deltas: an empty
// object before it, or the whole of it once more.
func withoutEcho(text string) string {
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, "{}{") {
		return text[len("{}"):]
	}
	if half := text[:len(text)/2]; strings.HasPrefix(half, "{") && half == text[len(half):] {
		return half
	}
	return text
}

func unfence(text string) string {
	inner, opened := strings.CutPrefix(text, fence)
	inner, closed := strings.CutSuffix(inner, fence)
	if !opened || !closed {
		return text
	}
	return strings.TrimSpace(strings.TrimPrefix(inner, leadingWord(inner))) // The word names a language.
}

func leadingWord(text string) string {
	rest := strings.TrimLeftFunc(text, func(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) })
	return text[:len(text)-len(rest)]
}

// standardize rewrites strings, bare keys, constants and trailing commas as JSON has them.
func standardize(text string) string {
	var b strings.Builder
	for text != "" {
		token := text[:1]
		out := token
		name := leadingWord(text)
		switch {
		case token == `"` || token == "'":
			var ok bool
			token, out, ok = scanString(text)
			if !ok {
				return ""
			}
		case token == "," && strings.ContainsAny(nextToken(text[1:]), "]}"):
			out = ""
		case name != "":
			token, out = name, name
			if nextToken(text[len(name):]) == ":" {
				out = `"` + name + `"`
			} else if constant, ok := pythonConstants[name]; ok {
				out = constant
			}
		}
		b.WriteString(out)
		text = text[len(token):]
	}
	return b.String()
}

func nextToken(text string) string {
	text = strings.TrimLeft(text, jsonBlanks)
	return text[:min(1, len(text))]
}

// scanString reads the string at the start of text, and returns it as sent and as JSON.
//
// A backslash that begins no escape stands for itself, as in the pattern "\d+". That is plain
// only if the string has no real escape too: in "C:\dir\new", the "\n" is no newline.
func scanString(text string) (token, out string, ok bool) {
	delimiter := text[0]
	b := []byte{'"'}
	var hasEscape, hasBackslash bool
	for i := 1; i < len(text); i++ {
		c := text[i]
		rest := text[i+1:]
		switch {
		case c == delimiter:
			return text[:i+1], string(append(b, '"')), !hasEscape || !hasBackslash
		case c == '"':
			b = append(b, `\"`...)
		case c < ' ':
			b = append(b, strings.Trim(quote(text[i:i+1]), `"`)...)
		case c != '\\' || rest == "":
			b = append(b, c)
		case rest[0] == '\'' && delimiter == '\'':
			b = append(b, '\'')
			i++
		case strings.IndexByte(`"\/bfnrtu`, rest[0]) >= 0:
			hasEscape = hasEscape || rest[0] != '"'
			b = append(b, c, rest[0])
			i++
		case rest[0] == '\'' || delimiter == '\'':
			return "", "", false // It may be an escape of Python's or JavaScript's.
		default:
			hasBackslash = true
			b = append(b, `\\`...)
		}
	}
	return "", "", false
}
