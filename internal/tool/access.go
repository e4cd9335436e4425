package tool

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool/permission"
)

const externalDirectory = "external_directory"

// externalAccess returns what it takes to reach t, which is nothing if t is in the
// workspace. The resource is t's own directory if isDir is set, and else its parent.
func (t *target) externalAccess(isDir bool) []permission.Access {
	if _, inside := relative(t.root, t.real); inside {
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

// reachToRead is externalAccess for a tool that changes nothing.
func (env *Env) reachToRead(t *target) []permission.Access {
	access := t.externalAccess(t.isDir())
	if len(access) > 0 {
		access[0].Approved = env.isNamed(t)
	}
	return access
}

// isNamed reports whether t is a job's log, or lies in one of env.Named.
func (env *Env) isNamed(t *target) bool {
	if isLog, _ := filepath.Match(filepath.Base(JobLog("*")), filepath.Base(t.real)); isLog {
		if log, _, err := follow(filepath.Dir(JobLog(""))); err == nil && log == filepath.Dir(t.real) {
			return true
		}
	}
	return slices.ContainsFunc(env.Named, func(named string) bool {
		real, _, err := follow(named)
		_, inside := relative(real, t.real)
		return err == nil && inside
	})
}

func (t *target) readAccess() permission.Access {
	return permission.Access{Action: "read", Resources: t.resources, Save: t.resources, Roots: t.roots}
}

func (t *target) editAccess() []permission.Access {
	edit := permission.Access{Action: "edit", Resources: t.resources, Save: []string{"*"}, Roots: t.roots}
	return append(t.externalAccess(false), edit)
}

// shellAccess returns what a command needs. As in OpenCode, it asks about the
// directories that it works in: its workdir, and those of its cd and pushd. Only a
// denial stops it for the files that it names, and for a directory that is not known
// before it runs.
func (env *Env) shellAccess(line permission.Line, workdir string) ([]permission.Access, error) {
	if line.TooManyPlaces {
		return nil, failf("The command names too many paths to check. Split it up.")
	}
	start, _, err := env.resolve(workdir)
	if err != nil {
		return nil, err
	}
	from := *env
	from.Directory = start.spelled
	asked := permission.Access{Action: externalDirectory, Aliases: map[string][]string{}}
	unasked := permission.Access{Action: externalDirectory, Aliases: map[string][]string{}, Approved: true}
	for _, place := range append([]permission.Place{{Path: ".", Entered: true}}, from.withFailedMoves(line.Places)...) {
		t, _, err := from.resolve(place.Path)
		known := err == nil && !place.Unknown
		switch {
		case known && place.Entered:
			merge(&asked, t.externalAccess(true))
		case known:
			merge(&unasked, t.externalAccess(t.isDir()))
		case place.Entered:
			unasked.Resources = append(unasked.Resources, place.Path+"/*")
		}
	}
	var access []permission.Access
	if len(asked.Resources) > 0 {
		asked.Save = asked.Resources
		access = append(access, asked)
	}
	if len(unasked.Resources) > 0 {
		access = append(access, unasked)
	}
	return append(access, line.Access), nil
}

// withFailedMoves adds the directories that a line enters if a cd does not happen.
// Without the directory build, "cd build; cd .." leaves the workspace.
func (env *Env) withFailedMoves(places []permission.Place) []permission.Place {
	all := slices.Clip(places)
	named := map[string]bool{} // as by a mkdir
	mayHaveFailed := false
	for _, place := range places {
		if !place.Entered {
			named[filepath.Clean(place.Path)] = true
			continue
		}
		if mayHaveFailed && place.FromStart != "" {
			all = append(all, permission.Place{Path: place.FromStart, Entered: true})
		}
		t, _, err := env.resolve(place.Path)
		exists := err == nil && t.isDir() || named[filepath.Clean(place.Path)]
		mayHaveFailed = mayHaveFailed || place.Conditional || !exists
	}
	return all
}

// merge adds the resources of others to a.
func merge(a *permission.Access, others []permission.Access) {
	for _, other := range others {
		for _, resource := range other.Resources {
			if !slices.Contains(a.Resources, resource) {
				a.Resources = append(a.Resources, resource)
			}
			a.Aliases[resource] = append(a.Aliases[resource], other.Aliases[resource]...)
		}
	}
}

// effectOf returns the effect on an access that comes up while a call runs, when
// nobody can be asked any more.
func (env *Env) effectOf(ctx context.Context, access permission.Access) session.Effect {
	effect, _ := env.Rules.Evaluate(nil, access)
	if effect == session.Deny || env.Judge == nil {
		return effect
	}
	return env.Judge(ctx, access, effect)
}
