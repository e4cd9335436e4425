package keeper

import (
	"context"
	"maps"
	"os"
	"slices"

	"github.com/troupe/troupe/internal/exec"
)

// reserve does nothing if there are too many trees. Then the start fails too.
func (k *keeper) reserve(marker string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if t := k.findOrAdd(marker); t != nil {
		k.awaitClaim(t)
	}
}

// states returns those of the durable trees with these markers, or of all if there are none.
func (k *keeper) states(markers []string) map[string]exec.State {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(markers) == 0 {
		markers = slices.Collect(maps.Keys(k.trees))
	}
	states := map[string]exec.State{}
	for _, t := range k.find(markers) {
		if t.durable {
			states[t.marker] = t.state()
		}
	}
	return states
}

// find needs keeper.mu.
func (k *keeper) find(markers []string) (found []*tree) {
	for _, marker := range markers {
		if t := k.trees[marker]; t != nil {
			found = append(found, t)
		}
	}
	return found
}

func (k *keeper) attach(marker string, files []*os.File) step {
	k.mu.Lock()
	defer k.mu.Unlock()
	t := k.trees[marker]
	switch {
	case len(files) != 1:
		return failed(errMalformed)
	case t == nil || !t.durable || !t.started():
		return failed(exec.ErrNotHeld)
	}
	pipe, err := interruptible(files[0])
	if err != nil {
		return failed(err)
	}
	t.claims++
	r := t.roots[0]
	r.output.follow(pipe)
	attached := reply{PID: r.id.PID, Started: r.id.Started, Description: r.description, Timeout: r.timeout}
	return func() reply { return attached }
}

func (k *keeper) detach(marker string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if t := k.trees[marker]; t != nil {
		t.claims = max(0, t.claims-1)
		k.awaitClaim(t)
	}
}

// beginOnTree begins the requests that need a started tree.
func (k *keeper) beginOnTree(h *host, r request) step {
	k.mu.Lock()
	defer k.mu.Unlock()
	t := k.trees[r.Marker]
	switch {
	case t == nil || !t.started():
		return failed(exec.ErrNotHeld)
	case r.Op == opAlive:
		return func() reply { return reply{Alive: t.processes.Alive()} }
	case r.Op == opWait:
		return func() reply { return k.awaitGone(h.present, t) }
	}
	k.stop(t, byStop)
	return func() reply {
		ended := k.end(t)
		k.stopped(h, t)
		return reply{Processes: ended.Processes, Killed: ended.Killed}
	}
}

func (k *keeper) awaitGone(ctx context.Context, t *tree) reply {
	err := t.processes.WaitGone(ctx)
	k.mu.Lock()
	defer k.mu.Unlock()
	return reply{Cut: t.cutShort(), Failure: failureOf(err)}
}

// stopped follows the end of a tree that h has stopped. A durable one waits to be released.
func (k *keeper) stopped(h *host, t *tree) {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case k.host != h || k.trees[t.marker] != t:
	case t.durable:
		t.claims = 0
		k.awaitClaim(t)
	default:
		k.drop(t)
	}
}

func (k *keeper) release(markers []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, t := range k.find(markers) {
		k.stop(t, byStop)
		k.drop(t)
	}
}

// reap also kills the trees that have been released, and are still in their grace period.
func (k *keeper) reap(markers []string) step {
	k.mu.Lock()
	defer k.mu.Unlock()
	states := map[string]exec.State{}
	for _, t := range k.find(markers) {
		states[t.marker] = t.state()
		k.drop(t)
	}
	kill := k.killWhere(func(t *tree) bool { return slices.Contains(markers, t.marker) })
	return func() reply {
		r := kill()
		r.States = states
		return r
	}
}

func (k *keeper) killAll() step {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.killWhere(func(*tree) bool { return true })
}

// killWhere needs keeper.mu. Its step waits until the trees are gone.
func (k *keeper) killWhere(chosen func(*tree) bool) step {
	var trees []*tree
	for t := range k.live {
		if chosen(t) {
			k.kill(t)
			trees = append(trees, t)
		}
	}
	return func() (total reply) {
		for _, t := range trees {
			t.processes.Kill()
			ended := t.processes.Ended()
			total.Processes += ended.Processes
			total.Killed += ended.Killed
		}
		return total
	}
}
