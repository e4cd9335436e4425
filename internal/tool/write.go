package tool

import (
	"context"
	_ "embed"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/text"
)

//go:embed write.md
var writeDescription string

type writeArgs struct {
	Path    string `json:"path"`
	Content string `json:"content"`
}

func write() Tool {
	return define(Tool{
		Name:        "write",
		Description: describe(writeDescription, map[string]any{"MiB": maxFileBytes >> 20}),
		Action:      "edit",
		Parameters: []byte(`{"type": "object", "properties": {
			"path": {"type": "string", "description": "The file, absolute or relative to the working directory"},
			"content": {"type": "string", "description": "The whole text of the file"}
		}, "required": ["path", "content"], "additionalProperties": false}`),
	}, planWrite)
}

func planWrite(env *Env, args writeArgs) (*Plan, error) {
	if len(args.Content) > maxFileBytes {
		return nil, failf("The content has %d bytes, and the limit is %d.", len(args.Content), maxFileBytes)
	}
	if args.Path == "" || strings.HasSuffix(args.Path, "/") {
		return nil, failf("The path %.200q does not name a file.", args.Path)
	}
	t, err := env.locateToWrite(args.Path)
	if err != nil {
		return nil, err
	}
	run := func(ctx context.Context) (session.Result, error) {
		verb, note := "Created", ""
		err := env.change(ctx, t, func(now *target) (content []byte, err error) {
			if now.info == nil {
				note, err = env.checkTwins(ctx, now)
				return []byte(args.Content), err
			}
			verb = "Wrote"
			return []byte(args.Content), checkNothingLost(now, args.Content)
		})
		if err != nil {
			return session.Result{}, err
		}
		return textResult(verb+" file successfully: "+t.name()+note+env.format(ctx, t).note, truncation{})
	}
	preview := func(_ context.Context, p *session.Preview) (string, error) {
		p.Formatters = env.formatterNames(t)
		return previewWrite(t, args.Content, p), nil
	}
	return &Plan{Access: t.editAccess(), Preview: preview, Writes: t.real, Run: run}, nil
}

// checkNothingLost refuses to write back the U+FFFD that read has shown in place of
// bytes that it could not decode.
func checkNothingLost(t *target, content string) error {
	if !strings.ContainsRune(content, '\uFFFD') {
		return nil
	}
	raw, err := t.load()
	if err != nil {
		return err
	}
	if !text.Valid(raw) {
		return fileError(t.name(), undecodableError('\uFFFD'))
	}
	return nil
}
