package process

import (
	"context"
	"fmt"
	"path/filepath"
)

// Reap kills what a dead owner has left of the trees with these markers. It waits for those
// whose owner runs, since they are its to end. It returns nil only once all are seen gone.
func Reap(ctx context.Context, markers ...string) (Ended, error) {
	sought := map[string]bool{}
	for _, marker := range markers {
		if markerPattern.MatchString(marker) { // Start refuses other markers, so they have no tree.
			sought[marker] = true
		}
	}
	if len(sought) == 0 {
		return Ended{}, nil
	}
	// The scanner also finds trees whose owner ran in another cgroup than ours.
	spared := false
	isOrphan := func(owner, marker string) bool {
		if !sought[marker] {
			return false
		}
		owned := ownerRuns(owner)
		spared = spared || owned
		return !owned
	}
	orphans := set{scanner: &scanner{table: new(table), match: isOrphan}}
	own := ownCgroup()
	for _, owner := range own.hosts() {
		if ownerRuns(filepath.Base(string(owner))) {
			continue
		}
		for marker := range sought {
			orphans.cgroups = append(orphans.cgroups, cgroup(owner.path(marker)))
		}
	}
	if err := orphans.kill(ctx); err != nil {
		return orphans.ended(), fmt.Errorf("end leftover processes: %w", err)
	}
	own.sweep()
	if !spared {
		return orphans.ended(), nil
	}
	isSought := func(_, marker string) bool { return sought[marker] }
	rest := set{scanner: &scanner{table: new(table), match: isSought}}
	if err := rest.wait(ctx, waitingPoll); err != nil {
		return orphans.ended(), fmt.Errorf("wait for another keeper to end leftover processes: %w", err)
	}
	return orphans.ended(), nil
}

// ReapOrphans waits for the end of a manager's owner, and then kills all its trees. roots adds
// their sessions to the search. It returns nil only once all are seen gone.
func ReapOrphans(ctx context.Context, owner ID, roots []ID) error {
	if err := owner.Wait(ctx); err != nil {
		return err
	}
	name := nameOf(owner)
	match := func(labelOwner, _ string) bool { return labelOwner == name }
	orphans := &set{scanner: &scanner{table: new(table), since: owner.Started, match: match}}
	for _, root := range roots {
		orphans.roots = append(orphans.roots, root.identity())
	}
	own := ownCgroup()
	if own != "" {
		orphans.cgroups = []cgroup{cgroup(own.path(name))}
	}
	if err := orphans.kill(ctx); err != nil {
		return err
	}
	own.sweep()
	return nil
}
