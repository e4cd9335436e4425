package tests

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/tests/internal/rig"
)

const (
	sideEffectInHeader = "side effect in a header: give it a line of its own"
	orOverErrors       = "cmp.Or over errors: return each error in turn, or use errors.Join"
)

// errorName matches the names that errors go by: err, readErr, ErrClosed, errFull.
var errorName = regexp.MustCompile(`^(errs?|\w*Err|[eE]rr[A-Z0-9]\w*)$`)

// errorFunc matches the names of functions that are known to return an error.
var errorFunc = regexp.MustCompile(`^(errors\.(New|Join)|fmt\.Errorf|context\.Cause|.*\.(Close|Sync|Flush))$`)

// styleChecker finds control flow that hides what it does. It reads syntax only,
// so it covers files with any build tag, and knows an error by its name or by
// the declared result of the function that returns it.
type styleChecker struct {
	positions *token.FileSet
	problems  []string
}

// checkTree checks each Go file under root that a person wrote, and returns how many there were.
func (c *styleChecker) checkTree(root string) (files int, err error) {
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && slices.Contains([]string{".git", "node_modules", "testdata"}, entry.Name()) {
			return fs.SkipDir
		}
		if entry.IsDir() || filepath.Ext(path) != ".go" {
			return nil
		}
		file, err := parser.ParseFile(c.positions, path, nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		if !ast.IsGenerated(file) {
			files++
			c.checkFile(file)
		}
		return nil
	})
	return files, err
}

func (c *styleChecker) checkFile(file *ast.File) {
	ast.PreorderStack(file, nil, func(node ast.Node, parents []ast.Node) bool {
		switch node := node.(type) {
		case *ast.IfStmt:
			c.checkHeader(node.Init)
		case *ast.SwitchStmt:
			c.checkHeader(node.Init)
		case *ast.TypeSwitchStmt:
			c.checkHeader(node.Init)
		case *ast.CallExpr:
			if types.ExprString(node.Fun) != "cmp.Or" {
				break
			}
			if slices.ContainsFunc(node.Args, looksLikeError) || usedAsError(node, parents) {
				c.report(node, orOverErrors)
			}
		}
		return true
	})
}

// checkHeader allows a declaration, and a call whose last result is assigned to an error.
func (c *styleChecker) checkHeader(init ast.Stmt) {
	if init == nil {
		return
	}
	if assign, ok := init.(*ast.AssignStmt); ok {
		if assign.Tok == token.DEFINE || assignsErrorOfCall(assign) {
			return
		}
	}
	c.report(init, sideEffectInHeader)
}

func (c *styleChecker) report(node ast.Node, problem string) {
	c.problems = append(c.problems, fmt.Sprintf("%s: %s", c.positions.Position(node.Pos()), problem))
}

func assignsErrorOfCall(assign *ast.AssignStmt) bool {
	if assign.Tok != token.ASSIGN || len(assign.Rhs) != 1 {
		return false
	}
	_, isCall := assign.Rhs[0].(*ast.CallExpr)
	last, isVariable := assign.Lhs[len(assign.Lhs)-1].(*ast.Ident)
	return isCall && isVariable && errorName.MatchString(last.Name)
}

func looksLikeError(expr ast.Expr) bool {
	switch expr := expr.(type) {
	case *ast.Ident:
		return errorName.MatchString(expr.Name)
	case *ast.SelectorExpr:
		return looksLikeError(expr.Sel)
	case *ast.IndexExpr:
		return looksLikeError(expr.X)
	case *ast.SliceExpr:
		return looksLikeError(expr.X)
	case *ast.CallExpr:
		return looksLikeError(expr.Fun) || errorFunc.MatchString(types.ExprString(expr.Fun))
	}
	return false
}

// usedAsError reports whether the call's result is assigned to an error or returned as one.
func usedAsError(call ast.Expr, parents []ast.Node) bool {
	switch parent := parents[len(parents)-1].(type) {
	case *ast.AssignStmt:
		i := slices.Index(parent.Rhs, call)
		return i >= 0 && looksLikeError(parent.Lhs[i])
	case *ast.ReturnStmt:
		isLast := parent.Results[len(parent.Results)-1] == call
		results := enclosingFunc(parents).Results.List
		return isLast && types.ExprString(results[len(results)-1].Type) == "error"
	}
	return false
}

func enclosingFunc(parents []ast.Node) *ast.FuncType {
	for _, parent := range slices.Backward(parents) {
		switch parent := parent.(type) {
		case *ast.FuncLit:
			return parent.Type
		case *ast.FuncDecl:
			return parent.Type
		}
	}
	return nil
}

func TestControlFlowIsPlain(t *testing.T) {
	checker := styleChecker{positions: token.NewFileSet()}
	files, err := checker.checkTree(rig.ModuleRoot())
	rig.Must(t, err)
	if files == 0 {
		t.Fatal("found no Go file to check")
	}
	for _, problem := range checker.problems {
		t.Error(problem)
	}
}

func TestPackedControlFlowIsFound(t *testing.T) {
	for code, want := range map[string]string{
		"if v, err := f(); err != nil {}":     "",
		"if err = f(); err != nil {}":         "",
		"if s.v, err = f(); err != nil {}":    "",
		`name = cmp.Or(name, "none")`:         "",
		"return cmp.Or(a, b), nil":            "",
		"if seen[id] = true; full {}":         sideEffectInHeader,
		"if v, ok = m[k]; ok {}":              sideEffectInHeader,
		"if v = f(); v > 0 {}":                sideEffectInHeader,
		"if err = other; err != nil {}":       sideEffectInHeader,
		"if n++; n > 1 {}":                    sideEffectInHeader,
		"if n += f(); n > 1 {}":               sideEffectInHeader,
		"if c <- 1; full {}":                  sideEffectInHeader,
		"if f(); full {}":                     sideEffectInHeader,
		"switch n--; n {}":                    sideEffectInHeader,
		"switch v = f(); v.(type) {}":         sideEffectInHeader,
		"log(cmp.Or(errs[:]...))":             orOverErrors,
		"log(cmp.Or(a, ctx.Err()))":           orOverErrors,
		"log(cmp.Or(a, file.Close()))":        orOverErrors,
		"if err := cmp.Or(a(), b()); full {}": orOverErrors,
		"return 0, cmp.Or(a(), b())":          orOverErrors,
	} {
		checker := styleChecker{positions: token.NewFileSet()}
		file, err := parser.ParseFile(checker.positions, "", "package p; func _() (int, error) {"+code+"}", 0)
		rig.Must(t, err)
		checker.checkFile(file)
		_, got, _ := strings.Cut(strings.Join(checker.problems, "\n"), ": ")
		rig.Equal(t, code, got, want)
	}
}
