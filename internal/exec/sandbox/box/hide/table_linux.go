package hide

import (
	"path"
	"strings"

	"github.com/troupe/troupe/internal/exec/sandbox/mounts"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

// A table knows where else a path can be reached.
type table struct {
	changes *mounts.Watch
	mounts  []mounts.Mount
	found   map[string][]alias // by path, until the mounts change
}

// An alias is another path of a target, or of something beneath it.
type alias struct{ path, of string }

func openTable() (*table, error) {
	changes, err := mounts.NewWatch()
	return &table{changes: changes}, err
}

func (t *table) update() error {
	if !t.changes.Changed() && t.found != nil {
		return nil
	}
	t.found = nil
	var err error
	if t.mounts, err = mounts.List(); err == nil {
		t.found = map[string][]alias{}
	}
	return err
}

// aliases returns the paths that may lead to target or into it. Any mount at or above
// target may be the one that holds it, so the caller must check each.
func (t *table) aliases(target string) []alias {
	found, ok := t.found[target]
	if ok {
		return found
	}
	for _, holder := range t.mounts {
		if !policy.Covers(holder.Point, target) {
			continue
		}
		inside := path.Join(holder.Root, strings.TrimPrefix(target, holder.Point))
		for _, m := range t.mounts {
			var a alias
			switch {
			case m.Device != holder.Device:
				continue
			case policy.Covers(m.Root, inside):
				a = alias{path.Join(m.Point, strings.TrimPrefix(inside, m.Root)), target}
			case policy.Covers(inside, m.Root):
				a = alias{m.Point, path.Join(target, strings.TrimPrefix(m.Root, inside))}
			}
			if a.path != a.of {
				found = append(found, a)
			}
		}
	}
	t.found[target] = found
	return found
}
