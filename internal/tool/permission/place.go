package permission

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxPlaces bounds the paths of one line, each of which is looked up on disk.
const maxPlaces = 4096

// fileCommands are the programs whose operands are taken for paths.
var fileCommands = strings.Fields("cat chmod chown cp head less ln ls mkdir mv rm rmdir tail tee touch")

// A Place is a path that a shell line uses.
type Place struct {
	// Path is absolute, starts with "~", or is relative to where the line starts.
	Path string
	// Entered is set for the directory of a cd or a pushd. Any other place is the
	// target of a redirection, or an operand of a program such as cat or rm.
	Entered bool
	// Unknown says that only the running shell can tell. Path is then the word as written.
	Unknown bool
	// Conditional is set for a cd that the line may skip.
	Conditional bool
	// FromStart is where a cd leads if the earlier ones were skipped or have failed.
	// It is empty if they make no difference, or if the cd would not run then.
	FromStart string
}

func (c *collector) addPlace(p Place) {
	if len(c.places) <= maxPlaces && !slices.Contains(c.places, p) {
		c.places = append(c.places, p)
	}
}

// changeDirectory records a cd or a pushd, and follows it.
func (c *collector) changeDirectory(args []word) {
	to := word{text: "~", literal: true}
	if rest := operands(args, ""); len(rest) > 0 {
		to = rest[0]
	} else if slices.ContainsFunc(args, func(w word) bool { return w.text == "-" }) {
		c.cwd, c.previous = c.previous, c.cwd
		return
	}
	dir := c.placeOf(to)
	c.previous = c.cwd
	c.cwd = dir
	if c.firstCd == nil {
		c.firstCd = c.open[0].node
	}
	dir.Entered = true
	dir.Conditional = c.maySkip()
	if to.literal && dir.Path != to.text && !c.followsEveryCd() {
		dir.FromStart = to.text
	}
	c.addPlace(dir)
}

// maySkip reports whether the current command runs only under some condition.
func (c *collector) maySkip() bool {
	for i, s := range c.open {
		switch node := s.node.(type) {
		case *syntax.IfClause, *syntax.CaseClause, *syntax.ForClause, *syntax.WhileClause, *syntax.FuncDecl:
			return true
		case *syntax.BinaryCmd:
			if c.open[i+1].node == node.Y {
				return true
			}
		}
	}
	return false
}

// followsEveryCd reports whether "&&" ties the current command to every cd before it.
func (c *collector) followsEveryCd() bool {
	for _, s := range c.open {
		_, isStatement := s.node.(*syntax.Stmt)
		list, isList := s.node.(*syntax.BinaryCmd)
		isAnd := isList && list.Op == syntax.AndStmt
		if !isStatement && !isAnd {
			return false
		}
	}
	return c.open[0].node == c.firstCd
}

// useFile records a file that a command names. It skips devices such as /dev/null, which
// hold no data, and names in variables, which are too common to restrict a line for.
func (c *collector) useFile(w word) {
	if !strings.ContainsAny(w.text, "$`") {
		w.literal = true // A glob is checked like a path, since its matches are in its directory.
	}
	p := c.placeOf(w)
	dir := path.Dir(p.Path)
	isDevice := dir == "/dev" || dir == "/dev/fd"
	if !p.Unknown && !isDevice {
		c.addPlace(p)
	}
}

func (c *collector) useOperands(args []word) {
	for _, arg := range args {
		if !strings.HasPrefix(arg.text, "-") {
			c.useFile(arg)
		}
	}
}

func (c *collector) useRedirections(source string, stmt *syntax.Stmt) {
	for _, r := range stmt.Redirs {
		if r.Op != syntax.Hdoc && r.Op != syntax.DashHdoc && r.Op != syntax.WordHdoc {
			c.useFile(unquote(source, r.Word))
		}
	}
}

// knownVariables are the variables whose value is known before the line runs.
var knownVariables = map[string]string{"$HOME": "~", "${HOME}": "~", "$PWD": ".", "${PWD}": "."}

// expandKnown makes w literal if its only variable is a leading $HOME or $PWD.
func expandKnown(w word) word {
	if w.literal {
		return w
	}
	for variable, value := range knownVariables {
		rest, ok := strings.CutPrefix(w.text, variable)
		if !ok || strings.ContainsAny(rest, "$`") {
			continue
		}
		if rest == "" || rest[0] == '/' {
			return word{text: value + rest, literal: true}
		}
	}
	return w
}

// placeOf resolves w against the directory that the line has reached.
func (c *collector) placeOf(w word) Place {
	w = expandKnown(w)
	home := strings.HasPrefix(w.text+"/", "~/")
	switch {
	case !w.literal, strings.HasPrefix(w.text, "~") && !home:
		return Place{Path: w.text, Unknown: true}
	case home, path.IsAbs(w.text):
		return Place{Path: w.text}
	case c.cwd.Unknown:
		return c.cwd
	case c.cwd.Path == "":
		return Place{Path: w.text}
	}
	// Not cleaned, since that would take "~/.." for ".".
	joined := c.cwd.Path + "/" + w.text
	if len(joined) > maxPattern {
		return Place{Path: w.text, Unknown: true}
	}
	return Place{Path: joined}
}

// isSubshell reports whether a change of directory ends with node.
func isSubshell(node syntax.Node) bool {
	switch node := node.(type) {
	case *syntax.Subshell, *syntax.CmdSubst, *syntax.ProcSubst:
		return true
	case *syntax.Stmt:
		return node.Background
	case *syntax.BinaryCmd:
		return node.Op == syntax.Pipe || node.Op == syntax.PipeAll
	}
	return false
}
