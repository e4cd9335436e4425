package landlock

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/mounts"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

// widen adds to p the other ways to its hidden and frozen files: second mounts, links and the disks.
func widen(p policy.Policy) (policy.Policy, error) {
	table, err := mounts.List()
	if err != nil {
		return p, err
	}
	p.Hidden = slices.Concat(p.Hidden, aliases(table, p.Hidden))
	p.Frozen = slices.Concat(p.Frozen, aliases(table, p.Frozen), p.Pinned)
	switch {
	case p.Level == policy.Host:
		p.Hidden = append(p.Hidden, mounts.Disks()...)
	case p.CheckRead("/") == nil:
		p.Hidden = append(p.Hidden, "/proc", "/dev") // Other groups' processes and terminals are there.
	}
	return p, nil
}

func aliases(table []mounts.Mount, paths []string) (found []string) {
	for _, target := range paths {
		for _, a := range mounts.Aliases(table, target) {
			// The table does not tell whether another mount lies over the alias.
			var original, other unix.Stat_t
			if unix.Stat(a.Of, &original) == nil && unix.Stat(a.Path, &other) == nil && identify(&original) == identify(&other) {
				found = append(found, a.Path)
			}
		}
	}
	return found
}
