package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/await"
)

const (
	// lookInterval is how often a keeper looks again at what it waits for.
	lookInterval = 100 * time.Millisecond
	// restartDelay lets one restart serve several logs that were damaged together.
	restartDelay = time.Second
)

// A keeper sees to it that a voter's replica is whole, or else harmless. It keeps
// three rules, log by log:
//
//  1. After a start, the replica leads nothing and is read by no node until it is
//     proven. See [keeper.prove].
//  2. A replica that lacks what another has is barred in the same way, and is set
//     aside once the other two can do without it. See [keeper.scrub].
//  3. A replica that was lost has forgotten what it acknowledged, so it takes no part
//     in Raft until both other voters hold all of that. See [keeper.awaitOthers].
type keeper struct {
	broker *Broker
	voter  *voter
	// changed says that the gate may have.
	changed await.Flag
	// view is the latest look at the server.
	view atomic.Pointer[map[string]localLog]

	mu      sync.Mutex
	records map[string]*scrubRecord // by stream
	// condemned maps the groups that the next restart sets aside to their streams.
	condemned map[string]string
}

func newKeeper(b *Broker) *keeper {
	k := &keeper{
		broker: b, voter: b.voter, changed: await.NewFlag(),
		records: map[string]*scrubRecord{}, condemned: map[string]string{},
	}
	k.look()
	return k
}

// run keeps the replica until the broker closes. A voter that cannot fails.
func (k *keeper) run() {
	life := k.broker.life
	for {
		err := k.tend(life)
		if life.Err() != nil {
			return
		}
		if err == nil {
			err = k.restart(life)
		}
		if err != nil {
			k.broker.fail(fmt.Errorf("keep the replica in %s: %w", k.broker.options.Dir, err))
			return
		}
	}
}

func (k *keeper) restart(ctx context.Context) error {
	k.broker.logger.Info("restarting the log's server to mend its replica")
	k.mu.Lock()
	condemned := maps.Clone(k.condemned)
	k.mu.Unlock()
	err := k.voter.restart(ctx, condemned)
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, stream := range condemned {
		// The problem stays on show until the new replica has been scrubbed.
		k.record(stream).damaged = false
	}
	clear(k.condemned)
	return err
}

// tend looks after one run of the server, and returns nil if that must restart.
func (k *keeper) tend(ctx context.Context) error {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	k.look()
	for group, stream := range k.voter.replica.gate().lost {
		tasks.Go(func() { k.rejoin(ctx, group, stream) })
	}
	kept := map[string]bool{}
	for {
		accepted, err := k.acceptLoss()
		if accepted || err != nil {
			return err
		}
		logs, gate := k.look(), k.voter.replica.gate()
		for stream, local := range logs {
			if _, lost := gate.lost[local.group]; !lost && local.raft.ID != "" && !kept[stream] {
				kept[stream] = true
				tasks.Go(func() { k.keep(ctx, stream, local.group) })
			}
		}
		k.broker.warn("cannot write the replica's receipt", k.voter.replica.renew(k.voter.groups(), logs))
		wanted := gate.permissions()
		if k.hasCondemned() || !k.voter.routes.canReload(wanted) {
			await.Sleep(ctx, restartDelay)
			return nil
		}
		if err := k.voter.routes.permit(wanted); err != nil {
			return fmt.Errorf("change the permissions of its routes: %w", err)
		}
		select {
		case <-k.changed:
		case <-time.After(receiptInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// look returns the logs that the server has now, by stream.
func (k *keeper) look() map[string]localLog {
	logs := k.voter.logs()
	k.view.Store(&logs)
	return logs
}

// await returns a log once it is ready. It fails only when ctx ends.
func (k *keeper) await(ctx context.Context, stream string, ready func(localLog) bool) (localLog, error) {
	for {
		if local, ok := k.look()[stream]; ok && ready(local) {
			return local, nil
		}
		if !await.Sleep(ctx, lookInterval) {
			return localLog{}, ctx.Err()
		}
	}
}

// keep looks after one log until ctx ends, or the log's replica has to go.
func (k *keeper) keep(ctx context.Context, stream, group string) {
	l := k.broker.newLog(stream)
	if !k.readRecord(stream).damaged {
		if k.prove(ctx, stream) != nil {
			return
		}
		if !errors.Is(k.scrubUntilDamaged(ctx, l), errDamaged) {
			return
		}
	}
	defer k.changed.Raise()
	wasProven, err := k.voter.replica.bar(group, stream)
	k.broker.warn("cannot write the replica's receipt", err)
	if wasProven {
		return // It may be leading. After the restart that bars it, it comes here again.
	}
	if k.awaitOthers(ctx, l, true) == nil {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.condemned[group] = stream
	}
}

func (k *keeper) hasCondemned() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return len(k.condemned) > 0
}

// prove is the quick proof, which needs neither a leader nor another voter. The server
// has counted the messages in its files. If no more are gone than the receipt says were
// replaced, none is missing. Otherwise it is for the first scrub to tell.
func (k *keeper) prove(ctx context.Context, stream string) error {
	local, err := k.awaitReplay(ctx, stream)
	if err != nil {
		return err
	}
	// A log of latest messages replaces some all the time, and its writers fill a gap
	// by themselves. Its first scrub is soon enough.
	if local.latestOnly || k.voter.replica.vouchesFor(stream, local.removed) {
		k.admit(local.group)
	}
	return nil
}

// awaitReplay waits until the server has applied all that it knows to be committed.
func (k *keeper) awaitReplay(ctx context.Context, stream string) (localLog, error) {
	committed := k.look()[stream].raft.Committed
	return k.await(ctx, stream, func(local localLog) bool {
		return local.raft.ID != "" && !local.raft.Paused && local.raft.Applied >= committed
	})
}

// admit lets a group lead.
func (k *keeper) admit(group string) {
	k.voter.replica.prove(group)
	k.changed.Raise()
}

// acceptLoss opens the gate if an operator has asked for that.
func (k *keeper) acceptLoss() (bool, error) {
	r := k.voter.replica
	if !r.lossIsAccepted() {
		return false, nil
	}
	logs, gate := k.look(), r.gate()
	k.mu.Lock()
	for stream, local := range logs {
		if record := k.record(stream); gate.unproven[local.group] {
			record.accepted, record.damaged = true, false
		}
	}
	k.mu.Unlock()
	k.broker.logger.Error("going on with what is left of the log, as asked; acknowledged writes may be lost",
		zap.String("file", r.acceptancePath()))
	return true, r.acceptLoss()
}
