package profile

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
)

// A bound is the files of one place that restricts a workspace without configuring it:
// OpenCode's config beside Troupe's own, or the folders above the workspace's root.
// An allow in it is only an exception to its own rules.
type bound []*config.Layer

// rules returns b's rules for an agent.
func (b bound) rules(agent string) []session.Rule {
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
func (b bound) agents(id string) (found []*config.Agent) {
	for _, l := range b {
		for i := range l.Agents {
			if l.Agents[i].ID == id {
				found = append(found, &l.Agents[i])
			}
		}
	}
	return found
}

// inherit adds the bounds that hold for the whole host.
func (s *scan) inherit() {
	for _, place := range s.cfg.Inherited() {
		inner := &scan{cfg: s.cfg, layers: slices.Clone(place.Layers)}
		for _, dir := range place.Dirs {
			if !config.SameFile(dir, s.cfg.Dir) {
				inner.agentsIn(dir)
			}
		}
		s.addBound(inner)
	}
}

// scanAbove reads the restrictions in the folders above a workspace's root, which
// OpenCode obeys too.
func scanAbove(cfg *config.Config, root string) *scan {
	var dirs []string
	for dir := root; dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		dirs = append(dirs, dir)
	}
	inner := &scan{cfg: cfg, sealed: true}
	for _, dir := range slices.Backward(dirs) {
		inner.restrictionsIn(dir)
		for _, name := range folderNames {
			if folder := filepath.Join(dir, name); inner.isFolder(folder, inner.fail) && !config.SameFile(folder, cfg.Dir) {
				inner.restrictionsIn(folder)
				inner.agentsIn(folder)
			}
		}
	}
	s := &scan{}
	s.addBound(inner)
	return s
}

func (s *scan) restrictionsIn(dir string) {
	for _, path := range s.documentPaths(dir) {
		s.add(s.cfg.ReadRestrictions(path, s.fenceFor(path)))
	}
}

func (s *scan) addBound(inner *scan) {
	s.problems = append(s.problems, inner.problems...)
	if len(inner.layers) > 0 {
		s.bounds = append(s.bounds, inner.layers)
	}
}

var errSealed = errors.New("a file above the workspace's root is read only for its restrictions")

// fenceFor returns the fence behind which a file that may hold rules is read.
func (s *scan) fenceFor(path string) config.Fence {
	if !s.sealed {
		return s.fence.admitting(path)
	}
	return func(other string) error {
		if other != path {
			return errSealed
		}
		return nil
	}
}

// restrictFromAbove applies what the folders above the root restrict. They cannot
// choose a provider, but the host's must not stand in for theirs either.
func (b *builder) restrictFromAbove(above *scan) {
	for _, files := range above.bounds {
		for _, l := range files {
			b.restrict(l, false)
			if l.Model.Provider == b.Model.Provider {
				delete(b.refused.models, "")
			} else if l.Model.Provider != "" {
				reason := fmt.Sprintf("%s%.100q is not used, because the file is above the workspace's root; name a model in %s",
					l.ModelAt, l.Model.String(), filepath.Join(b.Location.Root, "troupe.json"))
				b.refused.models[""] = refusedModel{l.Model.Provider, reason}
			}
		}
	}
}
