package reclaim

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace"
)

// pass is one round of freeing. Its plan is made from the census, and carried out without it.
type pass struct {
	*Collector
	// since is a time before the journal was read, by the snapshot store's clock.
	since time.Time
	// users has a digest of each place's sessions. It has the places without any that may have a pack too.
	users map[place]string
	// epochs are those of the managed workspaces' streams, from before the journal was read.
	epochs map[place]uint64
	// settled is the ledger's, and is stored there at the end.
	settled map[place]string
	// changed are the places that may have something to free, and needed is what must stay in them.
	changed map[place]bool
	needed  needs
	// roots are the plain places of which any session needs a snapshot.
	roots []string
}

// tryPass reports whether it has left nothing to do. A failure only wastes disk, so it is just logged.
func (c *Collector) tryPass(ctx context.Context) (finished bool) {
	if !c.freeing.TryLock() {
		return false
	}
	defer c.freeing.Unlock()
	c.owed.Store(false)
	p := &pass{Collector: c, since: time.Now(), users: map[place]string{}, epochs: map[place]uint64{}, changed: map[place]bool{}}
	finished, err := p.run(ctx)
	passing := errors.Is(err, session.ErrUnavailable) || errors.Is(err, workspace.ErrHung)
	if err != nil && !passing && ctx.Err() == nil {
		c.Log.Warn("cannot free the snapshots that no session needs", zap.Error(err))
	}
	return finished && err == nil
}

func (p *pass) run(ctx context.Context) (finished bool, err error) {
	packs, packsErr := p.Snapshots.Packs()
	shared, sharedErr := p.Snapshots.SharedRoots()
	homes, homesErr := p.Workspaces.Homes()
	if err := errors.Join(packsErr, sharedErr, homesErr); err != nil {
		return false, err
	}
	// A cluster's packs from before it had links are found only through their sessions.
	if len(packs)+len(homes) == 0 && !p.Snapshots.Shared() {
		return true, nil
	}
	for _, known := range slices.Concat(shared, homes) {
		p.users[place(known)] = ""
	}
	for _, id := range homes {
		head, _ := p.Store.Head(id) // If it cannot be read, it is found to have changed.
		p.epochs[place(id)] = head.Epoch
	}
	if err := p.count(ctx); err != nil {
		return false, err
	}
	failures := p.findChanged(ctx)
	if err := p.collect(ctx); err != nil {
		return false, err
	}
	_, err = p.Snapshots.ForgetOthers(ctx, p.roots, p.since)
	failures = errors.Join(failures, err)
	for place := range p.changed {
		failures = errors.Join(failures, p.free(ctx, place))
	}
	finished = !p.unsettlePinned()
	p.save()
	return finished, failures
}

// count fills in users and settled.
func (p *pass) count(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.refresh(ctx); err != nil {
		return err
	}
	for place, sessions := range p.census.users() {
		if _, home := p.users[place]; place.managed() && !home {
			continue
		}
		digest := sha256.New()
		for _, id := range sessions {
			fmt.Fprintln(digest, id, p.census.sessions[id].version)
		}
		p.users[place] = fmt.Sprintf("%.12x", digest.Sum(nil))
	}
	p.settled = maps.Clone(p.ledger.Settled)
	maps.DeleteFunc(p.settled, func(place place, _ string) bool {
		_, known := p.users[place]
		return !known
	})
	return nil
}

// findChanged leaves out a place that it cannot look at, such as one whose mount hangs.
func (p *pass) findChanged(ctx context.Context) (failures error) {
	for place, users := range p.users {
		state, err := p.stateOf(ctx, place)
		failures = errors.Join(failures, err)
		deserted := users == "" && !place.managed()
		if err == nil && (deserted || state != p.settled[place]) {
			p.changed[place] = true
		}
	}
	if p.Snapshots.Shared() {
		p.spareAliases()
	}
	return failures
}

// spareAliases leaves a shared pack alone while sessions use it through another path, such as a link.
func (p *pass) spareAliases() {
	realOf := map[place]string{}
	used := map[string][]place{}
	for place, users := range p.users {
		if root := string(place); !place.managed() {
			realOf[place], _ = workspace.Lookup(root, func() (string, error) { return filepath.EvalSymlinks(root) })
		}
		if real := realOf[place]; real != "" && users != "" {
			used[real] = append(used[real], place)
		}
	}
	maps.DeleteFunc(p.changed, func(changed place, _ bool) bool {
		return slices.ContainsFunc(used[realOf[changed]], func(other place) bool { return other != changed })
	})
}

// stateOf describes a place's sessions and its pack. The pack is all that shows a session
// which has come and gone between two passes.
func (p *pass) stateOf(ctx context.Context, place place) (string, error) {
	if place.managed() {
		head, err := p.Store.Head(string(place))
		return fmt.Sprint(p.users[place], version{head.Epoch, head.Next}), err
	}
	size, err := p.Snapshots.Size(ctx, string(place))
	return fmt.Sprint(p.users[place], " ", size), err
}

// collect fills in needed and roots.
func (p *pass) collect(ctx context.Context) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.needed, err = p.census.collect(ctx, p.changed)
	for place := range p.census.users() {
		if !place.managed() {
			p.roots = append(p.roots, string(place))
		}
	}
	return err
}

func (p *pass) free(ctx context.Context, place place) (err error) {
	delete(p.settled, place)
	if place.managed() {
		err = p.freeCheckpoints(ctx, place)
	} else {
		err = p.freePack(ctx, place)
	}
	if err != nil {
		return err
	}
	state, err := p.stateOf(ctx, place)
	if err == nil {
		p.settled[place] = state
	}
	return err
}

func (p *pass) freeCheckpoints(ctx context.Context, place place) error {
	head, err := p.Store.Head(string(place))
	if err != nil {
		return err
	}
	if head.Epoch != p.epochs[place] {
		// What another node has added is not pinned on this one.
		return fmt.Errorf("%w: %s has changed its home", session.ErrUnavailable, place)
	}
	return p.Workspaces.Keep(ctx, string(place), p.needed[place], p.since)
}

func (p *pass) freePack(ctx context.Context, place place) error {
	_, err := p.Snapshots.Keep(ctx, string(place), p.needed[place], p.since)
	if err != nil || len(p.needed[place]) > 0 {
		return err
	}
	return p.Snapshots.Leave(ctx, string(place))
}

// unsettlePinned reports whether snapshots have stayed only because they may be about to be needed.
func (p *pass) unsettlePinned() (found bool) {
	for root, pinned := range p.Snapshots.Pinned(p.since) {
		place := placeOf(root)
		if _, known := p.users[place]; (known || place.managed()) && !p.changed[place] {
			continue
		}
		needed := map[string]bool{}
		for _, id := range p.needed[place] {
			needed[id] = true
		}
		if slices.ContainsFunc(pinned, func(id string) bool { return !needed[id] }) {
			delete(p.settled, place)
			found = true
		}
	}
	return found
}

func (p *pass) save() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ledger.Settled = p.settled
	_ = p.ledger.save(ledgerPath(p.DataDir)) // The disk may be full, and the ledger is only a cache.
}
