package tool

import (
	"context"
	_ "embed"
	"fmt"
	"strings"

	"github.com/troupe/troupe/actors/session"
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
	args.Old = strings.ReplaceAll(args.Old, "\r\n", "\n")
	args.New = strings.ReplaceAll(args.New, "\r\n", "\n")
	switch args.Old {
	case "":
		return nil, failf("oldString is empty. Give the text to replace, or use write to create a file.")
	case args.New:
		return nil, failf("oldString and newString are the same, line endings apart, so there is nothing to change.")
	}
	t, err := env.locate(args.Path)
	if err != nil {
		return nil, err
	}
	// An edit also needs read access: whether oldString is found reveals the file's content.
	read := t.readAccess()
	read.Implied = true
	return &Plan{
		Access:  append(t.editAccess(), read),
		Preview: func(_ context.Context, p *session.Preview) (string, error) { return previewEdit(t, args, p), nil },
		Writes:  t.real,
		Run:     func(ctx context.Context) (session.Result, error) { return runEdit(ctx, env, t, args) },
	}, nil
}

func runEdit(ctx context.Context, env *Env, t *target, args editArgs) (session.Result, error) {
	var before string
	var count int
	err := env.change(ctx, t, func(now *target) ([]byte, error) {
		doc, err := loadDocument(now)
		if err != nil {
			return nil, err
		}
		before = doc.text
		if count, err = countMatches(t.name(), before, args); err != nil {
			return nil, err
		}
		raw, err := doc.replace(ctx, args.Old, args.New)
		return raw, fileError(t.name(), err)
	})
	if err != nil {
		return session.Result{}, err
	}
	noun := "replacements"
	if count == 1 {
		noun = "replacement"
	}
	diff, cut := linediff.Text(t.name(), before, strings.ReplaceAll(before, args.Old, args.New), maxPatch)
	summary := fmt.Sprintf("Edited %s (%d %s)", t.name(), count, noun)
	return textResult(summary, editMetadata{Files: []session.FileDiff{diff}, Truncated: cut})
}

func loadDocument(t *target) (*document, error) {
	raw, err := t.load()
	if err != nil {
		return nil, err
	}
	doc, err := newDocument(raw)
	return doc, fileError(t.name(), err)
}

func countMatches(name, text string, args editArgs) (int, error) {
	count := strings.Count(text, args.Old)
	if count == 1 && !args.All {
		// Count skips overlapping matches, which are ambiguous too.
		if strings.Index(text, args.Old) != strings.LastIndex(text, args.Old) {
			count++
		}
	}
	switch {
	case count == 0:
		return 0, failf("Could not find oldString in %s. "+
			"It must match exactly, including whitespace and indentation.", name)
	case count > 1 && !args.All:
		return 0, failf("Found %d matches for oldString, but expected exactly one. "+
			"Include more of the lines around it, or set replaceAll to change them all.", count)
	}
	return count, nil
}
