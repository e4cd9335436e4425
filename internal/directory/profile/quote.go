package profile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// quoteInto fills a shell line's placeholders, each quoted to suit its place.
func (a arguments) quoteInto(line string) (string, error) {
	spans := placeholder.FindAllStringIndex(line, -1)
	if len(spans) == 0 {
		return line, nil
	}
	if strings.ContainsRune(a.all, 0) {
		return "", errors.New("the arguments hold a NUL byte, which no shell can take")
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(line), "")
	if err != nil {
		return "", fmt.Errorf("cannot parse %.200q: %w", line, err)
	}
	var b strings.Builder
	end := 0
	for _, span := range spans {
		name := line[span[0]:span[1]]
		quoted, ok := a.quoted(name, span[0], enclosing(file, span[0]))
		if !ok {
			const format = "%s would not stay text where it stands in %.200q; make it a program's argument"
			return "", fmt.Errorf(format, name, line)
		}
		b.WriteString(line[end:span[0]] + quoted)
		end = span[1]
	}
	return b.String() + line[end:], nil
}

// enclosing returns the nodes that hold an offset, the innermost first.
func enclosing(file *syntax.File, offset int) []syntax.Node {
	var nodes []syntax.Node
	syntax.Walk(file, func(n syntax.Node) bool {
		if n != nil && int(n.Pos().Offset()) <= offset && offset < int(n.End().Offset()) {
			nodes = append(nodes, n)
		}
		return true // A here-document lies outside its statement's span.
	})
	slices.Reverse(nodes)
	return nodes
}

// quoted returns what to write for the placeholder name at an offset within
// nodes. It refuses every place but a program's argument, a variable's value
// and a redirection's target.
func (a arguments) quoted(name string, offset int, nodes []syntax.Node) (string, bool) {
	if len(nodes) < 3 || slices.ContainsFunc(nodes[1:], evaluates) {
		return "", false
	}
	text, words := a.value(name)
	quoted := quote(text)
	outer := nodes[1:]
	switch n := nodes[0].(type) {
	case *syntax.Lit:
		return name, true // Its dollar sign is escaped.
	case *syntax.SglQuoted:
		if n.Dollar {
			return "", false
		}
		quoted = "'" + quoted + "'" // Close the template's quotes, and open them again.
		words = nil
	case *syntax.ParamExp:
		if int(n.Pos().Offset()) != offset {
			return "", false
		}
		if _, ok := outer[0].(*syntax.DblQuoted); ok {
			quoted = `"` + quoted + `"` // Close the template's quotes, and open them again.
			words = nil
			outer = outer[1:]
		} else if len(words) == 0 {
			quoted = ""
		}
	default:
		return "", false
	}
	if len(outer) < 2 {
		return "", false
	}
	switch parent := outer[1].(type) {
	case *syntax.CallExpr:
		if len(words) > 0 {
			quoted = quote(words...)
		}
		isProgramName := outer[0] == parent.Args[0]
		return quoted, !isProgramName
	case *syntax.Assign, *syntax.Redirect:
		return quoted, true
	}
	return "", false
}

// evaluates reports whether the shell does more with quoted text inside n than pass it on.
func evaluates(n syntax.Node) bool {
	switch n := n.(type) {
	case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.ParamExp, *syntax.DeclClause:
		return true
	case *syntax.Assign:
		return n.Index != nil
	case *syntax.Redirect:
		return n.Op == syntax.Hdoc || n.Op == syntax.DashHdoc || n.Op == syntax.DplOut
	}
	return false
}

func quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, w := range words {
		quoted[i] = "'" + strings.ReplaceAll(w, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}
