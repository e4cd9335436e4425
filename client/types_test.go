package client

import (
	"flag"
	"go/ast"
	"go/format"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite types.go")

// published lists the declarations of package protocol that the client exports,
// with all that they refer to. Aliases would hide their fields from godoc.
var published = []string{
	"ServerInfo", "Session", "CreateSession", "UpdateSession", "Prompt", "Message", "ToolRunning", "LogEntry",
	"Me", "NewUser", "NewToken", "TotalledSession", "Secret", "NewSecret", "Seal",
}

const typesHeader = `// Code generated from internal/front/protocol by "go test ./client -run Types -update". DO NOT EDIT.

package client

import (
	"encoding/json"

	"github.com/troupe/troupe/actors/session"
)
`

type declaration struct {
	node ast.Node
	text string
}

func protocolDeclarations() map[string]declaration {
	all, files := map[string]declaration{}, token.NewFileSet()
	for _, path := range must(filepath.Glob("../internal/front/protocol/*.go")) {
		source := must(os.ReadFile(path))
		for _, node := range must(parser.ParseFile(files, path, source, parser.ParseComments)).Decls {
			d, ok := node.(*ast.GenDecl)
			if !ok || d.Doc == nil {
				continue
			}
			found := declaration{d, string(source[files.Position(d.Doc.Pos()).Offset:files.Position(d.End()).Offset])}
			switch spec := d.Specs[0].(type) {
			case *ast.TypeSpec:
				all[spec.Name.Name] = found
			case *ast.ValueSpec:
				all[spec.Names[0].Name] = found
			}
		}
	}
	delete(all, "Value") // It is a json.RawMessage to all but the OpenAPI document.
	return all
}

func generateTypes() string {
	all, text, done := protocolDeclarations(), typesHeader, map[string]bool{}
	var visit func(ast.Node) bool
	include := func(name string) {
		if d, ok := all[name]; ok && !done[name] {
			done[name], text = true, text+"\n"+d.text+"\n"
			ast.Inspect(d.node, visit)
		}
	}
	visit = func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.Field:
			ast.Inspect(n.Type, visit)
			return false
		case *ast.SelectorExpr:
			return false
		case *ast.Ident:
			include(n.Name)
		}
		return true
	}
	for _, name := range published {
		include(name)
	}
	text = strings.ReplaceAll(text, " Value `", " json.RawMessage `")
	text = regexp.MustCompile(`\[[A-Z]\w+\]`).ReplaceAllStringFunc(text, func(link string) string {
		if name := strings.Trim(link, "[]"); !done[name] {
			return name
		}
		return link
	})
	return string(must(format.Source([]byte(text))))
}

func TestTypesAreThoseOfTheProtocol(t *testing.T) {
	want := generateTypes()
	if *update {
		check(t, os.WriteFile("types.go", []byte(want), 0o644))
	}
	if diff := cmp.Diff(want, string(must(os.ReadFile("types.go")))); diff != "" {
		t.Errorf("types.go has drifted from internal/front/protocol. Run this test with -update.\n%s", diff)
	}
}
