package broker

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// receiptInterval bounds the writes whose loss could pass for a torn last write.
const receiptInterval = time.Second

// A receipt says what a replica is known to have held. Without it, a file that
// was cut short would look like one that a crash interrupted.
type receipt struct {
	Node, Peers string
	// Committed is, by Raft group, an index that was committed and on this disk.
	Committed map[string]uint64
	// Removed is, by stream, how many messages had been replaced while it was proven.
	Removed map[string]uint64
	// Lost maps the groups that have yet to rejoin to their streams. The metadata's
	// group stands for all.
	Lost map[string]string
}

// save needs the replica's lock, unless nobody else has the replica yet.
func (r *replica) save() error {
	return writeJSON(filepath.Join(r.dir, receiptFile), r.receipt)
}

// renew brings the receipt up to date with a running server.
func (r *replica) renew(groups map[string]server.RaftzGroup, logs map[string]localLog) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	committed := r.committed(groups)
	removed := maps.Clone(r.receipt.Removed)
	for stream, local := range logs {
		if local.raft.ID != "" && !r.unproven[local.group] && !local.raft.Paused {
			removed[stream] = local.removed
		}
	}
	if maps.Equal(committed, r.receipt.Committed) && maps.Equal(removed, r.receipt.Removed) {
		return nil
	}
	r.receipt.Committed = committed
	r.receipt.Removed = removed
	return r.save()
}

// committed keeps the old figure for a group that is on disk but not running.
func (r *replica) committed(groups map[string]server.RaftzGroup) map[string]uint64 {
	now := map[string]uint64{}
	for name, index := range r.receipt.Committed {
		if _, running := groups[name]; !running {
			if _, err := os.Stat(filepath.Join(r.dir, groupsDir, name)); err == nil {
				now[name] = index
			}
		}
	}
	for name, g := range groups {
		if index := min(g.Committed, g.PIndex); index > 0 {
			// A restarted server learns only from a leader that its last entries were committed.
			now[name] = max(index, min(r.receipt.Committed[name], g.PIndex))
		}
	}
	return now
}

// accountsFor reports whether the receipt accounts for all the messages that a stream no longer has.
func (r *replica) accountsFor(stream string, removed uint64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	known, ok := r.receipt.Removed[stream]
	return ok && known == removed
}

func (r *replica) gate() gate {
	r.mu.Lock()
	defer r.mu.Unlock()
	return gate{unproven: maps.Clone(r.unproven), lost: maps.Clone(r.receipt.Lost)}
}

// groupStatus says how the gate treats a group. One whose name is not known yet is
// proven only if all are.
func (r *replica) groupStatus(group string) (proven, lost bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, lost = r.receipt.Lost[group]
	_, allLost := r.receipt.Lost[metaGroup]
	if group == "" {
		return len(r.unproven) == 0, allLost
	}
	return !r.unproven[group], lost || allLost
}

func (r *replica) markProven(group string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.unproven, group)
}

// revokeProof takes a group's proof back, and reports whether it had one.
func (r *replica) revokeProof(group, stream string) (wasProven bool, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	wasProven = !r.unproven[group]
	r.unproven[group] = true
	delete(r.receipt.Removed, stream)
	return wasProven, r.save()
}

// rejoin ends a group's wait for the other voters.
func (r *replica) rejoin(group string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.receipt.Lost, group)
	if len(r.receipt.Lost) == 0 {
		r.pruneCopies()
	}
	return r.save()
}

func (r *replica) acceptancePath() string { return filepath.Join(r.dir, acceptanceFile) }

func (r *replica) lossIsAccepted() bool {
	_, err := os.Stat(r.acceptancePath())
	return err == nil
}

// acceptLoss ends every wait for the other voters. The operator's file counts once.
func (r *replica) acceptLoss() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.receipt.Lost)
	if err := r.save(); err != nil {
		return err
	}
	if err := os.Remove(r.acceptancePath()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
