package tool

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool/permission"
)

const externalDirectory = "external_directory"

// externalAccess returns the external_directory permission that t needs, or nil if t is in
// the workspace. The resource is t itself if isDir is set, and otherwise t's parent.
func (t *target) externalAccess(isDir bool) []permission.Access {
	if _, inside := relative(t.root, t.real); inside || t.kept {
		return nil
	}
	within := func(path string) string {
		if !isDir {
			path = filepath.Dir(path)
		}
		return filepath.Join(path, "*")
	}
	dir := []string{within(t.real)}
	access := permission.Access{Action: externalDirectory, Resources: dir, Save: dir}
	if _, inside := relative(t.roots[1], t.spelled); !inside && t.spelled != t.real {
		access.Aliases = map[string][]string{dir[0]: {within(t.spelled)}}
	}
	return []permission.Access{access}
}

// externalReadAccess is externalAccess for a tool that only reads. Such a tool needs no approval
// for a path that the host itself has told the model to read.
func (env *Env) externalReadAccess(t *target) []permission.Access {
	access := t.externalAccess(t.isDir())
	if len(access) > 0 {
		access[0].Approved = env.isHostProvided(t)
	}
	return access
}

// isHostProvided reports whether t lies in one of env.Named.
func (env *Env) isHostProvided(t *target) bool {
	return slices.ContainsFunc(env.Named, func(named string) bool {
		real, _, err := follow(named)
		_, inside := relative(real, t.real)
		return err == nil && inside
	})
}

func (t *target) readAccess() permission.Access {
	return permission.Access{Action: "read", Resources: t.resources, Save: t.resources, Roots: t.roots, Approved: t.kept}
}

func (t *target) editAccess() []permission.Access {
	edit := permission.Access{Action: "edit", Resources: t.resources, Save: []string{"*"}, Roots: t.roots}
	return append(t.externalAccess(false), edit)
}

// effectOf decides on an access that comes up while a call runs. It is too late to ask
// a person then, so callers treat Ask as a refusal wherever content would be shown.
func (env *Env) effectOf(ctx context.Context, access permission.Access) session.Effect {
	effect, _ := env.Rules.Evaluate(nil, access)
	if effect == session.Deny || env.Judge == nil {
		return effect
	}
	return env.Judge(ctx, access, effect)
}
