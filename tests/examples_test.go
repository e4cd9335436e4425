package tests

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	goBlock        = regexp.MustCompile("(?ms)^```go\n(.*?)^```")
	internalImport = regexp.MustCompile(`"github.com/troupe/troupe(/[\w/]+)?/internal(/[\w/]+)?"`)
	exampleFunc    = regexp.MustCompile(`(?m)^func Example`)
)

// uncopyable returns the number of Example files and Go blocks under root, and the
// reasons why some of them would not compile in another module.
func uncopyable(t *testing.T, root fs.FS) (checked int, problems []string) {
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "node_modules", "testdata", "internal"}, entry.Name()):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".md") && !strings.HasSuffix(name, "_test.go"):
			return nil
		}
		text, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		var programs [][]byte
		if strings.HasSuffix(name, ".md") {
			programs = goBlock.FindAll(text, -1)
		} else if exampleFunc.Match(text) {
			programs = [][]byte{text}
			problems = append(problems, privateUses(t, root, name)...)
		}
		for _, program := range programs {
			checked++
			for _, spec := range internalImport.FindAll(program, -1) {
				problems = append(problems, name+" imports "+string(spec))
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return checked, problems
}

// privateUses finds what an Example gets from its package that an importer would not.
func privateUses(t *testing.T, root fs.FS, name string) (problems []string) {
	example := parseFile(t, root, name)
	pkg, external := strings.CutSuffix(example.Name.Name, "_test")
	if !external {
		return []string{name + " is not in an external test package"}
	}
	siblings, err := fs.Glob(root, path.Join(path.Dir(name), "*_test.go"))
	if err != nil {
		t.Fatal(err)
	}
	testOnly := map[string]bool{}
	for _, sibling := range siblings {
		file := parseFile(t, root, sibling)
		if file.Name.Name != pkg {
			continue
		}
		for _, decl := range file.Decls {
			if f, ok := decl.(*ast.FuncDecl); ok && f.Recv == nil {
				testOnly[f.Name.Name] = true
			}
		}
	}
	for node := range ast.Preorder(example) {
		selector, ok := node.(*ast.SelectorExpr)
		if !ok || !testOnly[selector.Sel.Name] {
			continue
		}
		if qualifier, ok := selector.X.(*ast.Ident); ok && qualifier.Name == pkg {
			problems = append(problems, name+" uses "+selector.Sel.Name+", which only tests have")
		}
	}
	return problems
}

func parseFile(t *testing.T, root fs.FS, name string) *ast.File {
	text, err := fs.ReadFile(root, name)
	if err != nil {
		t.Fatal(err)
	}
	file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestExamplesAndTheManualCanBeCopied(t *testing.T) {
	checked, problems := uncopyable(t, os.DirFS(".."))
	if checked == 0 {
		t.Error("found no example")
	}
	for _, problem := range problems {
		t.Error(problem)
	}
}

func TestAnExampleThatCannotBeCopiedIsFound(t *testing.T) {
	const spec = `"github.com/troupe/troupe/internal/model"`
	file := func(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }
	_, got := uncopyable(t, fstest.MapFS{
		"a/example_test.go": file("package a_test\nimport " + spec + "\nfunc Example() {}"),
		"b/example_test.go": file("package b\nfunc Example() {}"),
		"c/example_test.go": file("package c_test\nfunc Example() { c.Open(); c.Fake() }"),
		"c/export_test.go":  file("package c\nfunc Fake() {}"),
		"docs/page.md":      file("```go\nimport " + spec + "\n```\n"),
	})
	want := []string{
		"a/example_test.go imports " + spec,
		"b/example_test.go is not in an external test package",
		"c/example_test.go uses Fake, which only tests have",
		"docs/page.md imports " + spec,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}
