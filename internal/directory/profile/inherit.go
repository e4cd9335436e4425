package profile

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
)

// A restrictionSet holds files that restrict a workspace without configuring it. They come
// from one place: OpenCode's config beside Troupe's own, or the folders above the
// workspace's root. An allow rule in a set is only an exception to that set's other rules.
type restrictionSet []*config.Layer

// rules returns b's rules for an agent.
func (b restrictionSet) rules(agent string) []session.Rule {
	var rules []session.Rule
	for _, l := range b {
		rules = append(rules, l.Rules...)
	}
	for _, a := range b.agents(agent) {
		rules = append(rules, a.Rules...)
	}
	return rules
}

// agents returns what each of b's files says of one agent.
func (b restrictionSet) agents(id string) (found []*config.Agent) {
	for _, l := range b {
		for i := range l.Agents {
			if l.Agents[i].ID == id {
				found = append(found, &l.Agents[i])
			}
		}
	}
	return found
}

// inherit adds the restriction sets that apply to the whole host.
func (s *scan) inherit() {
	for _, place := range s.cfg.Inherited() {
		inner := &scan{cfg: s.cfg, layers: slices.Clone(place.Layers)}
		for _, dir := range place.Dirs {
			if !config.SameFile(dir, s.cfg.Dir) {
				inner.agentsIn(dir)
			}
		}
		s.addRestrictionSet(inner)
	}
}

// scanAbove reads the restrictions in the folders above a workspace's root, which
// OpenCode obeys too. For a member it reads only what is theirs.
func scanAbove(cfg *config.Config, sandboxes Sandboxes, root string) *scan {
	var dirs []string
	for dir := root; dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		dirs = append(dirs, dir)
	}
	inner := &scan{cfg: cfg, noReferences: true}
	if sandboxes.Member() != "" {
		inner.reach = func(path string) error {
			_, err := sandboxes.Reach(root, path)
			return err
		}
		inner.cfg = cfg.Within(inner.reach)
		dirs = slices.DeleteFunc(dirs, func(dir string) bool { return inner.reach(dir) != nil })
	}
	for _, dir := range slices.Backward(dirs) {
		inner.restrictionsIn(dir)
		for _, name := range folderNames {
			folder := filepath.Join(dir, name)
			if inner.isFolder(folder, inner.fail) && !config.SameFile(folder, cfg.Dir) {
				inner.restrictionsIn(folder)
				inner.agentsIn(folder)
			}
		}
	}
	s := &scan{}
	s.addRestrictionSet(inner)
	return s
}

func (s *scan) restrictionsIn(dir string) {
	for _, path := range s.documentPaths(dir) {
		l, err := s.cfg.ReadRestrictions(path, s.guardFor(path))
		if err != nil {
			s.fail("%v", err)
			continue
		}
		s.add(l)
	}
}

func (s *scan) addRestrictionSet(inner *scan) {
	s.problems = append(s.problems, inner.problems...)
	if len(inner.layers) > 0 {
		s.restrictionSets = append(s.restrictionSets, inner.layers)
	}
}

var errNoReferences = errors.New("a file above the workspace's root is read only for its restrictions")

// guardFor returns the read guard for path, a file that may hold rules.
func (s *scan) guardFor(path string) config.ReadGuard {
	if !s.noReferences {
		return s.guard.forRulesFile(path)
	}
	return func(other string) error {
		if other != path {
			return errNoReferences
		}
		return nil
	}
}

// restrictFromAbove applies the restrictions in the folders above the root. Those files
// cannot choose a provider. If one tries, the default model is refused, so that prompts do
// not silently go to a provider that the file did not intend.
func (b *builder) restrictFromAbove(above *scan) {
	for _, files := range above.restrictionSets {
		for _, l := range files {
			b.restrict(l, false)
			if l.Model.Provider == b.Model.Provider {
				delete(b.refused.models, "")
			} else if l.Model.Provider != "" {
				const format = "%s%.100q is not used, because the file is above the workspace's root; name a model in %s"
				reason := fmt.Sprintf(format,
					l.ModelAt, l.Model.String(), filepath.Join(b.Location.Root, "troupe.json"))
				b.refused.models[""] = refusedModel{provider: l.Model.Provider, reason: reason}
			}
		}
	}
}
