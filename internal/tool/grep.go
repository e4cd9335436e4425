package tool

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/lag"
	"github.com/troupe/troupe/internal/tool/permission"
)

// maxSearchedLine is how many bytes of one line grep looks at.
const maxSearchedLine = 1 << 20

//go:embed grep.md
var grepDescription string

type grepArgs struct {
	Pattern       string `json:"pattern"`
	Path          string `json:"path"`
	Include       string `json:"include"`
	Literal       bool   `json:"literal"`
	CaseSensitive *bool  `json:"caseSensitive"`
	Limit         int    `json:"limit"`
}

type grepMetadata struct {
	Matches   int  `json:"matches"`
	Truncated bool `json:"truncated"`
}

func grep() Tool {
	return define(Tool{
		Name:        "grep",
		Description: describe(grepDescription, map[string]any{"Results": defaultResults, "Timeout": scanTimeout}),
		Action:      "grep",
		Repeatable:  true,
		Parameters: []byte(`{"type": "object", "properties": {
			"pattern": {"type": "string", "minLength": 1, "description": "The regular expression, in RE2 syntax"},
			"path": {"type": "string", "description": "The file or directory to search; the working directory by default"},
			"include": {"type": "string", "description": "Search only files that match this glob, such as *.{ts,tsx}; a leading ! inverts it"},
			"literal": {"type": "boolean", "description": "Take pattern as plain text"},
			"caseSensitive": {"type": "boolean", "description": "True by default"},
			"limit": {"type": "integer", "exclusiveMinimum": 0, "description": "The most matching lines to return"}
		}, "required": ["pattern"], "additionalProperties": false}`),
	}, planGrep)
}

func planGrep(env *Env, args grepArgs) (*Plan, error) {
	re, err := args.regexp()
	if err != nil {
		return nil, err
	}
	include, invert := strings.CutPrefix(cmp.Or(args.Include, "*"), "!")
	if err := checkGlob(include); err != nil {
		return nil, err
	}
	t, err := env.locateToRead(env.searchPath(args.Path))
	if err != nil {
		return nil, err
	}
	access := env.externalReadAccess(t)
	search := permission.Access{Action: "grep", Resources: []string{args.Pattern}, Save: []string{"*"}, Approved: t.kept}
	access = append(access, search)
	access = append(access, env.contentAccess(t)...)
	run := func(ctx context.Context) (session.Result, error) {
		g := grepper{
			target:  t,
			re:      re,
			include: atAnyDepth(include),
			invert:  invert,
			page:    env.newPage(cmp.Or(args.Limit, defaultResults), ""),
			shown:   filter{env: env, dir: t, granted: access},
		}
		return g.run(ctx, env)
	}
	return &Plan{Access: access, Preview: t.previewPath, Run: run}, nil
}

// contentAccess returns the read access of a grep. For a directory, one approval
// covers all that is in it. Denials and narrower rules are applied file by file.
func (env *Env) contentAccess(t *target) []permission.Access {
	if !t.isDir() {
		return []permission.Access{t.readAccess()}
	}
	all := t.below("*").readAccess()
	all.Implied = true
	if effect, _ := env.Rules.Evaluate(nil, all); effect == session.Deny {
		return nil // Later rules may still allow some of the files.
	}
	return []permission.Access{all}
}

func (args grepArgs) regexp() (*regexp.Regexp, error) {
	pattern := args.Pattern
	if len(pattern) > maxPattern {
		return nil, failf("The pattern has %d bytes, and the limit is %d.", len(pattern), maxPattern)
	}
	if strings.Contains(pattern, "\n") {
		return nil, failf("The pattern holds a line break, but grep matches within one line.")
	}
	if args.Literal {
		pattern = regexp.QuoteMeta(pattern)
	}
	if args.CaseSensitive != nil && !*args.CaseSensitive {
		pattern = "(?i)" + pattern
	}
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, failf("Invalid pattern: %w. Fix it, or set literal to search for plain text.", err)
	}
	return re, nil
}

// grepper is one run of grep.
type grepper struct {
	target  *target
	re      *regexp.Regexp
	include string
	invert  bool
	page    *page
	search  search
	shown   filter
}

func (g *grepper) run(ctx context.Context, env *Env) (session.Result, error) {
	isDir, err := searchable(g.target)
	if err != nil {
		return session.Result{}, env.withSuggestions(ctx, g.target, err)
	}
	ctx, cancel := lag.WithTimeout(ctx, scanTimeout, nil)
	defer cancel()
	// A path that was a directory when the call was planned got no permission to be read
	// as a file, so it is searched as a directory even if a file has replaced it.
	if isDir || g.target.isDir() {
		g.search = search{hidden: true, visit: g.visit}
		g.search.run(ctx, env, g.target)
	} else if err := g.searchFile(ctx); err != nil && ctx.Err() == nil {
		return session.Result{}, err
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return session.Result{}, ctx.Err()
	}
	notes := g.search.notes(ctx, g.page)
	text := "No matches found"
	if g.page.count > 0 {
		text = fmt.Sprintf("Found %d matches%s\n", g.page.count, g.page.String())
	}
	return textResult(text+notes+g.shown.note(), grepMetadata{Matches: g.page.count, Truncated: notes != ""})
}

// searchFile searches a target that is a single file.
func (g *grepper) searchFile(ctx context.Context) error {
	f, _, err := g.target.open()
	if err != nil {
		return err
	}
	defer f.Close()
	return fileError(g.target.name(), g.scan(ctx, f, g.target.spelled))
}

func (g *grepper) visit(ctx context.Context, rel string, entry fs.DirEntry) bool {
	if !entry.Type().IsRegular() {
		return true
	}
	included := doublestar.MatchUnvalidated(g.include, rel) != g.invert
	if !included {
		return true
	}
	// Filter before searching. If only matching files were counted as hidden, the count
	// would reveal their content.
	if !g.shown.admitContent(ctx, rel) {
		return true
	}
	f, _, err := openListed(filepath.Join(g.target.real, rel))
	if err == nil {
		err = g.scan(ctx, f, filepath.Join(g.target.spelled, rel))
		f.Close()
	}
	if err != nil && !errors.Is(err, errBinary) && ctx.Err() == nil {
		g.search.partial++
	}
	return !g.page.truncated
}

func (g *grepper) scan(ctx context.Context, f io.Reader, path string) error {
	heading := shownPath(path) + ":\n"
	if g.page.count > 0 {
		heading = "\n" + heading
	}
	number := 0
	partial := false
	matcher := lineMatcher{re: g.re, wrapped: g.target.kept}
	err := eachLine(ctx, g.target.text(f), maxSearchedLine, func(line []byte, cut bool) bool {
		number++
		partial = partial || cut
		text, earlier, ok := matcher.match(line)
		if !ok {
			return true
		}
		entry := fmt.Sprintf("%s  Line %d: %s", heading, number-earlier, g.excerpt(text))
		heading = ""
		return g.page.add(entry)
	})
	if partial {
		g.search.partial++
	}
	return err
}

// excerpt returns a matching line, or of a long one the part around the match.
func (g *grepper) excerpt(line []byte) string {
	if len(line) <= maxShownLine {
		return string(line)
	}
	// A secret is no longer recognised once it is cut. The match may have been in it.
	line = []byte(g.shown.env.Outputs.Redact(string(line)))
	start := 0
	if match := g.re.FindIndex(line); match != nil {
		start = charStart(line, max(0, match[0]-maxShownLine/4))
	}
	text := string(line[start:])
	if len(text) > maxShownLine {
		text = prefixOf(text, maxShownLine) + cutMark
	}
	if start > 0 {
		text = "..." + text
	}
	return text
}
