package config

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
)

// maxDepth limits how deeply objects and lists nest.
const maxDepth = 64

var (
	newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")

	// token matches strings, comments, unquoted references, punctuation, and
	// the invisible characters that come with text copied from a web page.
	token = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|//.*|/\*(?s:.*?)\*/` +
		`|\{env:\w+\}|\{file:[^\s"\\{}[:cntrl:]][^"\\{}[:cntrl:]]*\}` +
		`|[{}\[\],:"]|[\x{a0}\x{200b}\x{feff}]`)
)

// A document holds the state of parsing one config text.
type document struct {
	name string
	text string
	bare map[int]bool // offsets of the strings that were unquoted references

	offset, line int // how far lineAt has counted
}

// parse returns the top-level object of a config. An empty one has no keys.
func parse(name string, data []byte) (*node, error) {
	if len(data) > maxBytes {
		return nil, fmt.Errorf("%s: %w", name, errTooLarge)
	}
	text, err := decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	d := &document{name: name, bare: map[int]bool{}, line: 1}
	if err := d.prepare(newlines.Replace(text) + "\n"); err != nil {
		return nil, err
	}
	if strings.TrimSpace(d.text) == "" {
		d.text = "{}"
	}
	v, err := hujson.Parse([]byte(d.text))
	if err != nil {
		return nil, d.syntaxError(err)
	}
	if v.Value.Kind() != kindObject {
		return nil, d.errorAt(v.StartOffset, "a config must be an object, in { }")
	}
	return d.tree(v, &node{file: name, line: d.lineAt(v.StartOffset)}), nil
}

// prepare sets d.text to what the parser can safely take, line for line:
// comments, whose encoding does not matter, are gone, references are quoted,
// and nesting is bounded.
func (d *document) prepare(text string) error {
	var out strings.Builder
	depth, end := 0, 0
	for _, span := range token.FindAllStringIndex(text, -1) {
		out.WriteString(text[end:span[0]])
		tok := text[span[0]:span[1]]
		var problem string
		end = span[1]
		switch {
		case tok == "{" || tok == "[":
			depth++
			if depth > maxDepth {
				problem = fmt.Sprintf("nested deeper than the limit of %d levels", maxDepth)
			}
		case tok == "}" || tok == "]":
			depth--
		case tok == `"`:
			problem = "a string is not closed on its line"
		case tok[0] == '/' || tok[0] >= utf8.RuneSelf: // A comment, or an invisible character.
			tok = " " + strings.Repeat("\n", strings.Count(tok, "\n"))
		case !utf8.ValidString(tok):
			problem = errEncoding.Error()
		case tok[0] == '{': // A reference without quotes.
			d.bare[out.Len()] = true
			tok = `"` + tok + `"`
		}
		if problem != "" {
			d.text = out.String()
			return d.errorAt(len(d.text), problem)
		}
		out.WriteString(tok)
	}
	d.text = strings.TrimRight(out.String()+text[end:], " \t\n")
	return nil
}

// tree fills n from v.
func (d *document) tree(v hujson.Value, n *node) *node {
	n.kind = v.Value.Kind()
	n.bare = d.bare[v.StartOffset]
	child := func(key string, offset int) *node {
		return &node{file: d.name, line: d.lineAt(offset), parent: n, key: key}
	}
	switch value := v.Value.(type) {
	case *hujson.Object:
		for _, m := range value.Members {
			key := m.Name.Value.(hujson.Literal).String()
			member := d.tree(m.Value, child(key, m.Name.StartOffset))
			if first := n.byKey[key]; first != nil {
				first.duplicate = member
			} else {
				n.add(member)
			}
		}
	case *hujson.Array:
		for i, e := range value.Elements {
			n.children = append(n.children, d.tree(e, child(fmt.Sprint(i), e.StartOffset)))
		}
	case hujson.Literal:
		n.literal = value.String()
	}
	return n
}

// lineAt returns the line of an offset. Offsets must not decrease.
func (d *document) lineAt(offset int) int {
	d.line += strings.Count(d.text[d.offset:offset], "\n")
	d.offset = offset
	return d.line
}

// syntaxError rewords the parser's error, which quotes values and names no key.
func (d *document) syntaxError(err error) error {
	var line, column, offset int
	if _, err := fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &line, &column); err != nil {
		return fmt.Errorf("%s: not valid JSONC", d.name)
	}
	for range line - 1 {
		offset += strings.IndexByte(d.text[offset:], '\n') + 1
	}
	offset += column - 1

	cause := fmt.Sprint(errors.Unwrap(err))
	rest := d.text[offset:]
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		cause = "the text ends early; a bracket or comment is not closed"
	case strings.HasPrefix(cause, "invalid character"):
		// This wording is clear, and quotes no value.
	case strings.HasPrefix(rest, `"`):
		cause = `bad string; write \\ for a backslash and \t for a tab`
	default:
		cause = "bad value; keys and text need double quotes"
	}
	return d.errorAt(offset, cause)
}

// errorAt returns an error that names the line and the key at an offset.
func (d *document) errorAt(offset int, problem string) error {
	type level struct {
		list bool
		item int
		key  string
	}
	var (
		open     []level
		previous string
	)
	for _, tok := range token.FindAllString(d.text[:offset], -1) {
		last := len(open) - 1
		switch {
		case tok == "{" || tok == "[":
			open = append(open, level{list: tok == "["})
		case last < 0:
			// Outside any object or list.
		case tok == "}" || tok == "]":
			open = open[:last]
		case tok == ":" && open[last].key == "": // Not after a value: it may be a secret.
			open[last].key = hujson.Literal(previous).String()
		case tok == ",":
			open[last].item++
			open[last].key = ""
		}
		previous = tok
	}
	path := ""
	for _, l := range open {
		if l.list {
			path += fmt.Sprintf("[%d]", l.item)
		} else if l.key != "" {
			path = joinKey(path, l.key)
		}
	}
	return errors.New(place(d.name, d.lineAt(offset), path) + problem)
}
