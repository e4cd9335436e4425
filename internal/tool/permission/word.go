package permission

import (
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// word is a shell word with its quotes removed. Expansions stay as they were
// written, and then the word is not literal.
type word struct {
	text    string
	literal bool
}

func join(words []word) string {
	texts := make([]string, len(words))
	for i, w := range words {
		texts[i] = w.text
	}
	return strings.Join(texts, " ")
}

// expanding finds an unquoted glob or brace expansion.
var expanding = regexp.MustCompile(`[*?]|\[.+\]|\{.*(,|\.\.).*\}`)

func unquote(source string, w *syntax.Word) word {
	var b strings.Builder
	literal := true
	var write func(parts []syntax.WordPart, quoted bool)
	write = func(parts []syntax.WordPart, quoted bool) {
		for _, part := range parts {
			switch part := part.(type) {
			case *syntax.Lit:
				if !quoted && expanding.MatchString(part.Value) {
					literal = false
				}
				b.WriteString(unescape(part.Value, quoted))
			case *syntax.SglQuoted:
				if part.Dollar && strings.Contains(part.Value, `\`) {
					literal = false // The escapes of $'...' are not decoded.
				}
				b.WriteString(part.Value)
			case *syntax.DblQuoted:
				write(part.Parts, true)
			default:
				literal = false
				b.WriteString(sourceOf(source, part))
			}
		}
	}
	write(w.Parts, false)
	return word{b.String(), literal}
}

// unescape removes backslashes, which between double quotes escape only a few characters.
func unescape(s string, quoted bool) string {
	var b strings.Builder
	for i := 0; i < len(s); i++ {
		if s[i] == '\\' && i+1 < len(s) {
			escapes := !quoted || strings.IndexByte("$`\"\\", s[i+1]) >= 0
			if escapes {
				i++
			}
		}
		b.WriteByte(s[i])
	}
	return b.String()
}

// stdin returns the here-document or here-string of stmt. Any other input is
// an empty word that is not literal.
func stdin(source string, stmt *syntax.Stmt) (input word) {
	for _, r := range stmt.Redirs {
		switch {
		case r.Op == syntax.WordHdoc:
			input = unquote(source, r.Word)
		case r.Hdoc != nil:
			input = word{text: r.Hdoc.Lit(), literal: true}
			if input.text == "" {
				input = unquote(source, &syntax.Word{Parts: []syntax.WordPart{&syntax.DblQuoted{Parts: r.Hdoc.Parts}}})
			}
		}
	}
	return input
}

func sourceOf(source string, node syntax.Node) string {
	end := min(int(node.End().Offset()), len(source))
	return source[min(int(node.Pos().Offset()), end):end]
}
