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
	// checkInterval is how often a repairer checks a condition that it waits for.
	checkInterval = 100 * time.Millisecond
	// restartDelay lets one restart serve several logs that were damaged together.
	restartDelay = time.Second
)

// A repairer sees to it that a voter's replica is whole, or else harmless. It keeps
// three rules, log by log:
//
//  1. After a start, the replica leads nothing and is read by no node until it is
//     proven. See [repairer.quickProof].
//  2. A replica that lacks what another has is barred in the same way, and is set
//     aside once the other two can do without it. See [repairer.scrub].
//  3. A replica that was lost has forgotten what it acknowledged, so it takes no part
//     in Raft until both other voters hold all of that. See [repairer.awaitOthers].
type repairer struct {
	broker *Broker
	voter  *voter
	// changed is raised when the gate may have changed.
	changed await.Flag
	// latestLogs is what readLogs has last read from the server.
	latestLogs atomic.Pointer[map[string]localLog]

	mu      sync.Mutex
	records map[string]*scrubRecord // by stream
	// toRefill maps the groups that the next restart sets aside to their streams.
	toRefill map[string]string
}

func newRepairer(b *Broker) *repairer {
	rp := &repairer{
		broker:   b,
		voter:    b.voter,
		changed:  await.NewFlag(),
		records:  map[string]*scrubRecord{},
		toRefill: map[string]string{},
	}
	rp.readLogs()
	return rp
}

// run looks after the replica until the broker closes. An error fails the node.
func (rp *repairer) run() {
	life := rp.broker.life
	for {
		err := rp.superviseServer(life)
		if life.Err() != nil {
			return
		}
		if err == nil {
			err = rp.restart(life)
		}
		if err != nil {
			rp.broker.fail(fmt.Errorf("keep the replica in %s: %w", rp.broker.options.Dir, err))
			return
		}
	}
}

func (rp *repairer) restart(ctx context.Context) error {
	rp.broker.logger.Info("restarting the log's server to mend its replica")
	rp.mu.Lock()
	toRefill := maps.Clone(rp.toRefill)
	rp.mu.Unlock()
	err := rp.voter.restart(ctx, toRefill)
	rp.mu.Lock()
	defer rp.mu.Unlock()
	for _, stream := range toRefill {
		// The problem stays on show until the new replica has been scrubbed.
		rp.record(stream).damaged = false
	}
	clear(rp.toRefill)
	return err
}

// superviseServer looks after one run of the server, and returns nil if that must restart.
func (rp *repairer) superviseServer(ctx context.Context) error {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	rp.readLogs()
	for group, stream := range rp.voter.replica.gate().lost {
		tasks.Go(func() { rp.rejoin(ctx, group, stream) })
	}
	watched := map[string]bool{}
	for {
		accepted, err := rp.acceptLoss()
		if accepted || err != nil {
			return err
		}
		logs := rp.readLogs()
		gate := rp.voter.replica.gate()
		for stream, local := range logs {
			if _, lost := gate.lost[local.group]; !lost && local.raft.ID != "" && !watched[stream] {
				watched[stream] = true
				tasks.Go(func() { rp.watchLog(ctx, stream, local.group) })
			}
		}
		rp.broker.warn("cannot write the replica's receipt", rp.voter.replica.renew(rp.voter.groups(), logs))
		wanted := gate.permissions()
		if rp.hasRefillsDue() || !rp.voter.routes.canReload(wanted) {
			await.Sleep(ctx, restartDelay)
			return nil
		}
		if err := rp.voter.routes.permit(wanted); err != nil {
			return fmt.Errorf("change the permissions of its routes: %w", err)
		}
		select {
		case <-rp.changed:
		case <-time.After(receiptInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// readLogs reads the logs that the server has now, by stream, and stores them in latestLogs.
func (rp *repairer) readLogs() map[string]localLog {
	logs := rp.voter.logs()
	rp.latestLogs.Store(&logs)
	return logs
}

// awaitLog returns a log once it is ready. It fails only when ctx ends.
func (rp *repairer) awaitLog(ctx context.Context, stream string, ready func(localLog) bool) (localLog, error) {
	for {
		if local, ok := rp.readLogs()[stream]; ok && ready(local) {
			return local, nil
		}
		if !await.Sleep(ctx, checkInterval) {
			return localLog{}, ctx.Err()
		}
	}
}

// watchLog looks after one log until ctx ends, or the log's replica has to go.
func (rp *repairer) watchLog(ctx context.Context, stream, group string) {
	l := rp.broker.newLog(stream)
	if !rp.readRecord(stream).damaged {
		if err := rp.quickProof(ctx, stream); err != nil {
			return
		}
		if err := rp.scrubUntilDamaged(ctx, l); !errors.Is(err, errDamaged) {
			return
		}
	}
	defer rp.changed.Raise()
	wasProven, err := rp.voter.replica.revokeProof(group, stream)
	rp.broker.warn("cannot write the replica's receipt", err)
	if wasProven {
		return // It may be leading. After the restart that bars it, it comes here again.
	}
	if err := rp.awaitOthers(ctx, l, true); err == nil {
		rp.mu.Lock()
		defer rp.mu.Unlock()
		rp.toRefill[group] = stream
	}
}

func (rp *repairer) hasRefillsDue() bool {
	rp.mu.Lock()
	defer rp.mu.Unlock()
	return len(rp.toRefill) > 0
}

// quickProof is the quick way to prove a replica whole, which needs neither a leader nor another
// voter. The server has counted the messages in its files. If no more are gone than the
// receipt says were replaced, none is missing. Otherwise the first scrub decides.
func (rp *repairer) quickProof(ctx context.Context, stream string) error {
	local, err := rp.awaitReplay(ctx, stream)
	if err != nil {
		return err
	}
	// A log of latest messages replaces some all the time, and its writers fill a gap
	// by themselves. Its first scrub is soon enough.
	if local.latestOnly || rp.voter.replica.accountsFor(stream, local.removed) {
		rp.allowToLead(local.group)
	}
	return nil
}

// awaitReplay waits until the server has applied all that it knows to be committed.
func (rp *repairer) awaitReplay(ctx context.Context, stream string) (localLog, error) {
	committed := rp.readLogs()[stream].raft.Committed
	return rp.awaitLog(ctx, stream, func(local localLog) bool {
		return local.raft.ID != "" && !local.raft.Paused && local.raft.Applied >= committed
	})
}

// allowToLead lets a group lead.
func (rp *repairer) allowToLead(group string) {
	rp.voter.replica.markProven(group)
	rp.changed.Raise()
}

// acceptLoss opens the gate if an operator has asked for that.
func (rp *repairer) acceptLoss() (bool, error) {
	r := rp.voter.replica
	if !r.lossIsAccepted() {
		return false, nil
	}
	logs := rp.readLogs()
	gate := r.gate()
	rp.mu.Lock()
	for stream, local := range logs {
		if gate.unproven[local.group] {
			record := rp.record(stream)
			record.accepted = true
			record.damaged = false
		}
	}
	rp.mu.Unlock()
	rp.broker.logger.Error("going on with what is left of the log, as asked; acknowledged writes may be lost",
		zap.String("file", r.acceptancePath()))
	return true, r.acceptLoss()
}
