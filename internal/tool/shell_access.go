package tool

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/tool/permission"
)

// maxOutside bounds the paths outside the workspace that a plan lists.
const maxOutside = 64

// shellAccess returns the permissions that a command needs, and the real paths outside
// the workspace that it is known to use.
//
// As in OpenCode, it asks about the directories that the command works in: its workdir,
// and those of its cd and pushd. The files that it names, and a directory that is not
// known before it runs, need no approval: only a deny rule stops the command for those.
func (env *Env) shellAccess(
	line permission.Line, workdir string,
) (access []permission.Access, outside []string, _ error) {
	if line.TooManyPlaces {
		return nil, nil, failf("The command names too many paths to check. Split it up.")
	}
	start, _, err := env.resolve(workdir)
	if err != nil {
		return nil, nil, err
	}
	from := *env
	from.Directory = start.spelled
	asked := permission.Access{Action: externalDirectory, Aliases: map[string][]string{}}
	unasked := permission.Access{Action: externalDirectory, Aliases: map[string][]string{}, Approved: true}
	places := append([]permission.Place{{Path: ".", Entered: true}}, from.withFailedCds(line.Places)...)
	for i, place := range places {
		t, _, err := from.resolve(place.Path)
		if err != nil || place.Unknown {
			if place.Entered {
				unasked.Resources = append(unasked.Resources, place.Path+"/*")
			}
			continue
		}
		if place.Entered {
			merge(&asked, t.externalAccess(true))
		} else {
			merge(&unasked, t.externalAccess(t.isDir()))
		}
		if i <= len(line.Places) { // The later places are only reached if a cd fails.
			outside = addIfOutside(outside, t)
		}
	}
	if len(asked.Resources) > 0 {
		asked.Save = asked.Resources
		access = append(access, asked)
	}
	if len(unasked.Resources) > 0 {
		access = append(access, unasked)
	}
	if len(outside) > maxOutside {
		outside = []string{"/"} // It covers them all.
	}
	return append(access, line.Access), outside, nil
}

// addIfOutside adds t's real path to paths, once, unless it is in the workspace. For a
// glob it adds the directory that holds all of its matches.
func addIfOutside(paths []string, t *target) []string {
	if _, inside := relative(t.root, t.real); inside {
		return paths
	}
	path := t.real
	if at := strings.IndexAny(path, "*?[{"); at >= 0 {
		path = filepath.Dir(path[:at])
	}
	if slices.Contains(paths, path) {
		return paths
	}
	return append(paths, path)
}

// withFailedCds adds the directories that a line enters if a cd does not happen.
// Without the directory build, "cd build; cd .." leaves the workspace.
func (env *Env) withFailedCds(places []permission.Place) []permission.Place {
	all := slices.Clip(places)
	named := map[string]bool{} // paths that an earlier command, such as mkdir, may have created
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
		isDir := err == nil && t.isDir()
		willExist := isDir || named[filepath.Clean(place.Path)]
		if place.Conditional || !willExist {
			mayHaveFailed = true
		}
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
