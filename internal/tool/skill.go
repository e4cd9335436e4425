package tool

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/permission"
)

//go:embed skill.md
var skillDescription string

type skillArgs struct {
	ID string `json:"id"`
}

// Skill returns the tool that loads a skill. find gives a skill's name, the
// directory that its paths are relative to, and its text.
func Skill(find func(env *Env, id string) (name, dir, content string, ok bool)) Tool {
	return define(Tool{
		Name:        "skill",
		Description: describe(skillDescription, nil),
		Action:      "skill",
		Repeatable:  true,
		Parameters: []byte(`{"type": "object", "properties": {
			"id": {"type": "string", "minLength": 1, "description": "The skill's id, as listed in the system prompt"}
		}, "required": ["id"], "additionalProperties": false}`),
	}, func(env *Env, args skillArgs) (*Plan, error) {
		name, dir, content, ok := find(env, args.ID)
		if !ok {
			return nil, failf("There is no skill %.200q. Use an id from the list in the system prompt.", args.ID)
		}
		return &Plan{
			Access: []permission.Access{{Action: "skill", Resources: []string{args.ID}, Save: []string{args.ID}}},
			Run: func(context.Context) (session.Result, error) {
				// The directory comes first, so that it outlasts a cut.
				text := fmt.Sprintf("# Skill: %s\n\nPaths in this skill are relative to %q.\n\n%s", name, dir, content)
				return textResult(text, map[string]any{"name": name, "directory": dir, "truncated": false})
			},
		}, nil
	})
}
