package tool

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/lag"
	"github.com/troupe/troupe/internal/tool/permission"
)

//go:embed glob.md
var globDescription string

type globArgs struct {
	Pattern string `json:"pattern"`
	Path    string `json:"path"`
	Hidden  bool   `json:"hidden"`
	Limit   int    `json:"limit"`
}

type globMetadata struct {
	Count     int  `json:"count"`
	Truncated bool `json:"truncated"`
}

func glob() Tool {
	return define(Tool{
		Name:        "glob",
		Description: describe(globDescription, map[string]any{"Results": defaultResults, "Timeout": scanTimeout}),
		Action:      "glob",
		Repeatable:  true,
		Parameters: []byte(`{"type": "object", "properties": {
			"pattern": {"type": "string", "description": "The glob, such as *.go or src/**/*.{ts,tsx}"},
			"path": {"type": "string", "description": "The directory to search; the working directory by default"},
			"hidden": {"type": "boolean", "description": "Also match names that begin with a dot"},
			"limit": {"type": "integer", "exclusiveMinimum": 0, "description": "The most paths to return"}
		}, "required": ["pattern"], "additionalProperties": false}`),
	}, planGlob)
}

func planGlob(env *Env, args globArgs) (*Plan, error) {
	if err := checkGlob(args.Pattern); err != nil {
		return nil, err
	}
	// The walk starts below the pattern's fixed directories.
	base, pattern := doublestar.SplitPattern(atAnyDepth(args.Pattern))
	if !filepath.IsAbs(base) {
		base = filepath.Join(env.searchPath(args.Path), base)
	}
	t, err := env.locateToRead(base)
	if err != nil {
		return nil, err
	}
	access := permission.Access{Action: "glob", Resources: []string{args.Pattern}, Save: []string{"*"}}
	return &Plan{
		Access:  append(env.externalReadAccess(t), access),
		Preview: t.previewPath,
		Run:     func(ctx context.Context) (session.Result, error) { return runGlob(ctx, env, t, pattern, args) },
	}, nil
}

func runGlob(ctx context.Context, env *Env, t *target, pattern string, args globArgs) (session.Result, error) {
	isDir, err := searchable(t)
	if err != nil {
		return session.Result{}, env.withSuggestions(ctx, t, err)
	}
	if !isDir {
		return session.Result{}, failf("%s is not a directory.", t.name())
	}
	p := env.newPage(cmp.Or(args.Limit, defaultResults), "")
	shown := filter{env: env, dir: t}
	s := search{
		hidden: args.Hidden || namesHidden(pattern),
		visit: func(ctx context.Context, rel string, _ fs.DirEntry) bool {
			if !doublestar.MatchUnvalidated(pattern, rel) {
				return true
			}
			if !shown.admitName(ctx, rel) {
				return true
			}
			return p.add(shownPath(filepath.Join(t.spelled, rel)))
		},
	}
	if !strings.Contains(pattern, "**") {
		s.depth = strings.Count(pattern, "/") + 1
	}
	ctx, cancel := lag.WithTimeout(ctx, scanTimeout, nil)
	defer cancel()
	s.run(ctx, env, t)
	if errors.Is(ctx.Err(), context.Canceled) {
		return session.Result{}, ctx.Err()
	}
	notes := s.notes(ctx, p)
	text := cmp.Or(strings.TrimPrefix(p.String(), "\n"), "No files found")
	return textResult(text+notes+shown.note(), globMetadata{Count: p.count, Truncated: notes != ""})
}

// namesHidden reports whether a glob spells out a name that begins with a dot.
func namesHidden(glob string) bool {
	return strings.Contains("/"+glob, "/.") || strings.Contains("/"+glob, "/{.")
}
