package permission

import (
	"errors"
	"io"
	"path"
	"runtime"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A line that exceeds one of these limits is not analysed, and is marked [Access.Opaque].
const (
	// maxLine is the most that the shell tool runs.
	maxLine = 512 << 10
	// maxNesting bounds the parser's stack frames and the depth of its tree.
	maxNesting = 2000
	// maxWrapping is how deeply commands may run one another.
	maxWrapping = 16
	// maxText bounds the resources together: a nested command is repeated in
	// each one around it.
	maxText = 4 * maxLine
)

// Line holds the permission that a shell line needs, and the paths that it uses.
type Line struct {
	// Each simple command is a resource of Access, with its quotes removed, and so is
	// each command that one of those runs in turn, as sudo and "sh -c" do.
	Access
	// Places are the paths that it uses, in order.
	Places []Place
	// TooManyPlaces says that there are more than can be checked.
	TooManyPlaces bool
}

// Command parses a shell line, and returns the commands and the paths in it.
func Command(line string) Line {
	c := collector{Access: Access{Action: "shell"}, seen: map[string]bool{}, saved: map[string]bool{}}
	c.script(line, 0)
	if len(c.Resources) == 0 {
		c.Resources = []string{line}
	}
	return Line{Access: c.Access, Places: c.places, TooManyPlaces: len(c.places) > maxPlaces}
}

// collector builds the Access of one line.
type collector struct {
	Access
	seen, saved map[string]bool
	size        int // of the resources
	// open has the nodes around the one being visited.
	open []scope

	places        []Place
	cwd, previous Place
	firstCd       syntax.Node // the line's first statement with a cd in it
}

// A scope is a node, and the directory in which it began.
type scope struct {
	node syntax.Node
	cwd  Place
}

func (c *collector) script(source string, depth int) {
	if len(source) > maxLine {
		c.unreadable(source)
		return
	}
	// A shell runs the statements before a syntax error, so deny rules see those.
	var failed bool
	for stmt, err := range syntax.NewParser().StmtsSeq(shallowReader{strings.NewReader(source)}) {
		if err != nil {
			failed = true
		}
		if !failed {
			syntax.Walk(stmt, func(node syntax.Node) bool { return c.visit(source, node, depth) })
		}
	}
	if failed {
		c.unreadable(source)
	}
}

// shallowReader fails a parser that has recursed too deeply. The parser has no
// limit of its own, but reads its input in small pieces.
type shallowReader struct{ io.Reader }

func (r shallowReader) Read(p []byte) (int, error) {
	if runtime.Callers(maxNesting, make([]uintptr, 1)) > 0 {
		return 0, errors.New("nested too deeply")
	}
	return r.Reader.Read(p)
}

func (c *collector) unreadable(source string) {
	c.Opaque = true
	c.add(strings.TrimSpace(source))
}

func (c *collector) visit(source string, node syntax.Node, depth int) bool {
	if node == nil { // The walk is leaving a node.
		left := c.open[len(c.open)-1]
		c.open = c.open[:len(c.open)-1]
		if isSubshell(left.node) {
			c.cwd = left.cwd
		}
		return true
	}
	if c.size > maxText || len(c.open) > maxNesting {
		c.Opaque = true
		return false
	}
	c.open = append(c.open, scope{node, c.cwd})
	switch node := node.(type) {
	case *syntax.Stmt:
		c.statement(source, node, depth)
	case *syntax.DeclClause:
		c.add(sourceOf(source, node))
		c.save(node.Variant.Value + " *")
	}
	return true
}

// statement records the redirections of stmt, and its command if that is a simple one.
func (c *collector) statement(source string, stmt *syntax.Stmt, depth int) {
	c.useRedirections(source, stmt)
	call, isCall := stmt.Cmd.(*syntax.CallExpr)
	if !isCall && stmt.Cmd != nil {
		return // The walk visits the statements inside a compound command.
	}
	if isCall && len(call.Args) > 0 {
		words := make([]word, len(call.Args))
		for i, arg := range call.Args {
			words[i] = unquote(source, arg)
		}
		c.command(words, stdin(source, stmt), depth)
	} else if len(stmt.Redirs) > 0 {
		c.add(sourceOf(source, stmt.Redirs[0])) // A bare "> file" empties the file.
	}
}

// command records one simple command, and those that it runs. input is its
// standard input, if the line spells that out.
func (c *collector) command(words []word, input word, depth int) {
	if len(words) == 0 {
		return
	}
	if depth > maxWrapping || c.size > maxText {
		c.Opaque = true
		return
	}
	name, args := path.Base(words[0].text), words[1:]
	resource := join(words)
	c.add(resource)
	c.alias(resource, join(append([]word{{text: name}}, args...)))
	if valueOptions, ok := subcommands[name]; ok {
		c.alias(resource, join(append([]word{{text: name}}, operands(args, valueOptions)...)))
	}
	if words[0].literal {
		c.save(savePattern(name, words))
	} else {
		c.Dynamic = true
	}
	if slices.Contains(fileCommands, name) {
		c.useOperands(args)
	}
	c.unwrap(name, args, input, depth+1)
}

func (c *collector) add(resource string) {
	c.size += len(resource)
	if !c.seen[resource] {
		c.seen[resource] = true
		c.Resources = append(c.Resources, resource)
	}
}

func (c *collector) alias(resource, alias string) {
	if alias == resource || slices.Contains(c.Aliases[resource], alias) {
		return
	}
	if c.Aliases == nil {
		c.Aliases = map[string][]string{}
	}
	c.Aliases[resource] = append(c.Aliases[resource], alias)
}

// save records a pattern, unless a wildcard in the command would widen it.
func (c *collector) save(pattern string) {
	if !c.saved[pattern] && !strings.ContainsAny(strings.TrimSuffix(pattern, " *"), "*?") {
		c.saved[pattern] = true
		c.Save = append(c.Save, pattern)
	}
}

// subcommands lists the programs whose first operand says what they do, each
// with its leading options that take a value.
var subcommands = map[string]string{
	"apt": "", "apt-get": "", "aws": "--profile --region", "az": "", "brew": "", "bun": "", "bundle": "",
	"cargo": "-C", "conda": "", "deno": "", "docker": "-H --host -c --context", "dotnet": "", "gcloud": "",
	"gem": "", "gh": "", "git": "-C -c --git-dir --work-tree", "go": "-C", "gradle": "", "helm": "-n --namespace",
	"kubectl": "-n --namespace --context --kubeconfig", "make": "-C -f", "mvn": "", "npm": "--prefix -w",
	"npx": "", "pip": "", "pip3": "", "pnpm": "-C -F --filter", "podman": "", "poetry": "", "systemctl": "",
	"terraform": "", "uv": "", "yarn": "--cwd",
}

// savePattern covers the command whatever its arguments, after the subcommand
// if it has one.
func savePattern(name string, words []word) string {
	keep := 1
	if valueOptions, ok := subcommands[name]; ok {
		if len(words) == 1 {
			return words[0].text // "git *" would cover every subcommand.
		}
		keep = min(len(words), len(words)-len(operands(words[1:], valueOptions))+1)
	}
	return join(words[:keep]) + " *"
}
