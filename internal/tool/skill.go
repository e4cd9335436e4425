package tool

import (
	"context"
	_ "embed"
	"fmt"
	"path/filepath"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool/permission"
)

//go:embed skill.md
var skillDescription string

type skillArgs struct {
	ID string `json:"id"`
}

// Skill returns the tool that loads a skill. find gives a skill's name, its
// file, and its text.
func Skill(find func(env *Env, id string) (name, path, content string, ok bool)) Tool {
	return define(Tool{
		Name:        "skill",
		Description: describe(skillDescription, nil),
		Action:      "skill",
		Repeatable:  true,
		Parameters: []byte(`{"type": "object", "properties": {
			"id": {"type": "string", "minLength": 1, "description": "The skill's id, as listed in the system prompt"}
		}, "required": ["id"], "additionalProperties": false}`),
	}, func(env *Env, args skillArgs) (*Plan, error) {
		name, path, content, ok := find(env, args.ID)
		if !ok {
			return nil, failf("There is no skill %.200q. Use an id from the list in the system prompt.", args.ID)
		}
		access, err := env.skillFileAccess(path)
		if err != nil {
			return nil, err
		}
		dir := filepath.Dir(path)
		useSkill := permission.Access{Action: "skill", Resources: []string{args.ID}, Save: []string{args.ID}}
		return &Plan{
			Access: append(access, useSkill),
			Run: func(context.Context) (session.Result, error) {
				// The directory comes first, so that truncation cannot remove it.
				text := fmt.Sprintf("# Skill: %s\n\nPaths in this skill are relative to %q.\n\n%s", name, dir, content)
				return textResult(text, map[string]any{"name": name, "directory": dir, "truncated": false})
			},
		}, nil
	})
}

// skillFileAccess returns the permissions needed to load a skill's file. The host's own skills
// are its config and need nothing. A workspace's may be a link to any file, or a file
// that a rule protects, and then needs what a read of that file needs.
func (env *Env) skillFileAccess(path string) ([]permission.Access, error) {
	if _, inside := relative(env.Root, path); !inside {
		return nil, nil
	}
	t, err := env.locate(path)
	if err != nil {
		return nil, err
	}
	effect, _ := env.Rules.ForNamedFiles().Evaluate(nil, t.readAccess())
	if isLink := len(t.resources) > 1; !isLink && effect == session.Allow {
		return nil, nil
	}
	return append(t.externalAccess(false), t.readAccess()), nil
}
