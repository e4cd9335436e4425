package tool

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/text"
	"github.com/troupe/troupe/internal/tool/match"
	"github.com/troupe/troupe/internal/workspace/linediff"
)

const (
	// maxFileBytes bounds a file that is written or edited, before and after.
	maxFileBytes = 8 << 20
	// maxPatch keeps a patch within maxMetadata even if JSON escapes every byte.
	maxPatch = 20 << 10
)

//go:embed edit.md
var editDescription string

type editArgs struct {
	Path string `json:"path"`
	Old  string `json:"oldString"`
	New  string `json:"newString"`
	All  bool   `json:"replaceAll"`
}

// changesEndings reports whether line endings are all that the edit changes. Any other edit
// keeps those of the file.
func (a editArgs) changesEndings() bool {
	return strings.ReplaceAll(a.Old, "\r", "") == strings.ReplaceAll(a.New, "\r", "")
}

type editMetadata struct {
	Files     []session.FileDiff `json:"files"`
	Truncated bool               `json:"truncated"`
}

func edit() Tool {
	return define(Tool{
		Name:        "edit",
		Description: describe(editDescription, map[string]any{"MiB": maxFileBytes >> 20}),
		Action:      "edit",
		Parameters: []byte(`{"type": "object", "properties": {
			"path": {"type": "string", "description": "The file, absolute or relative to the working directory"},
			"oldString": {"type": "string", "description": "The exact text to replace"},
			"newString": {"type": "string", "description": "The text to put in its place; empty to delete it"},
			"replaceAll": {"type": "boolean", "description": "Replace every occurrence, not just a unique one"}
		}, "required": ["path", "oldString", "newString"], "additionalProperties": false}`),
	}, planEdit)
}

func planEdit(env *Env, args editArgs) (*Plan, error) {
	switch args.Old {
	case "":
		return nil, failf("oldString is empty. Give the text to replace, or use write to create a file.")
	case args.New:
		return nil, failf("oldString and newString are the same, so there is nothing to change.")
	}
	if !args.changesEndings() {
		args.Old = strings.ReplaceAll(args.Old, "\r\n", "\n")
		args.New = strings.ReplaceAll(args.New, "\r\n", "\n")
	}
	t, err := env.locateToWrite(args.Path)
	if err != nil {
		return nil, err
	}
	// An edit also needs read access: whether oldString is found reveals the file's content.
	read := t.readAccess()
	read.Implied = true
	return &Plan{
		Access: append(t.editAccess(), read),
		Preview: func(ctx context.Context, p *session.Preview) (string, error) {
			p.Formatters = env.formatterNames(t)
			return previewEdit(ctx, t, args, p), nil
		},
		Writes: t.real,
		Run:    func(ctx context.Context) (session.Result, error) { return runEdit(ctx, env, t, args) },
	}, nil
}

func runEdit(ctx context.Context, env *Env, t *target, args editArgs) (session.Result, error) {
	var r revision
	err := env.change(ctx, t, func(now *target) ([]byte, error) {
		raw, err := now.load()
		if err != nil {
			return nil, env.withSuggestions(ctx, now, err)
		}
		r, err = revise(ctx, t.name(), raw, args)
		return r.raw, err
	})
	if errors.Is(err, errNoMatch) {
		err = env.missError(ctx, t, r.before, args)
	}
	if err != nil {
		return session.Result{}, err
	}
	noun := "replacements"
	if r.found.Count == 1 {
		noun = "replacement"
	}
	formatted := env.format(ctx, t)
	diff, cut := linediff.Text(t.name(), r.before, cmp.Or(formatted.text, r.after()), maxPatch)
	summary := fmt.Sprintf("Edited %s (%d %s)", t.name(), r.found.Count, noun)
	return textResult(summary+formatted.note, editMetadata{Files: []session.FileDiff{diff}, Truncated: cut})
}

// A revision is what an edit makes of a file. The preview and the edit both come from it.
type revision struct {
	before string // the file's text
	found  *match.Matches
	raw    []byte // the file's bytes after the edit
	// withCR says that the texts keep the CR of each CRLF, so that a diff shows its change.
	withCR bool
}

func (r revision) after() string { return textOf(text.Decode(r.raw), r.withCR) }

var errNoMatch = errors.New("oldString is not in the file")

// revise applies an edit to a file's bytes. With errNoMatch, it still returns the text before.
func revise(ctx context.Context, name string, raw []byte, args editArgs) (revision, error) {
	doc, err := newDocument(raw)
	if err != nil {
		return revision{}, fileError(name, err)
	}
	if args.changesEndings() {
		doc.showCR()
	}
	r := revision{before: doc.text, found: match.Find(doc.text, args.Old), withCR: doc.withCR}
	switch {
	case r.withCR && !strings.Contains(doc.text, args.Old):
		return r, failf("Could not find oldString in %s. To change line endings, it must have those of the file.", name)
	case r.found.Count == 0:
		return r, errNoMatch
	case r.found.Ambiguous && !args.All:
		return r, ambiguityError(r.found)
	}
	r.raw, err = doc.apply(ctx, r.found.Edits(args.New))
	if err != nil {
		return r, fileError(name, err)
	}
	if bytes.Equal(r.raw, raw) {
		return r, noChangeError(name, args, r.found)
	}
	if r.withCR && strings.Count(r.after(), "\r\r") > strings.Count(r.before, "\r\r") {
		return r, failf("Nothing was changed, because lines of %s that already end in CRLF would get a second CR.", name)
	}
	return r, nil
}

// noChangeError explains an edit that matches, and yet leaves the file as it is.
func noChangeError(name string, args editArgs, found *match.Matches) error {
	if strings.HasPrefix(args.Old, "\uFEFF") {
		return failf("Nothing was changed, because edit keeps a byte order mark. Remove one with a shell command.")
	}
	return failf("%s already has newString, on line %d, so there is nothing to change.", name, found.Lines[0])
}
