package broker

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/await"
)

const (
	// A log is scrubbed about every scrubInterval, but a large one rests scrubRest
	// times as long as its last scrub took.
	scrubInterval = time.Hour
	scrubRest     = 10

	// The wait after a scrub that decided nothing doubles up to maxScrubRetry.
	minScrubRetry = 250 * time.Millisecond
	maxScrubRetry = 8 * time.Second
)

var errDamaged = errors.New("the replica lacks what another has")

// A scrubRecord is what the scrubs of one log have found. It outlives a restart of
// the server, and the keeper's lock guards it.
type scrubRecord struct {
	// checked is the last message that the latest scrub covered, and ended when that was.
	checked uint64
	ended   time.Time
	problem string
	// damaged says that another replica has what this one lacks.
	damaged bool
	// accepted says that an operator wants the replica used, whatever it lacks.
	accepted bool

	// wanted is a message up to which another node waits for a scrub.
	wanted uint64
	asked  await.Flag
}

// record needs the keeper's lock.
func (k *keeper) record(stream string) *scrubRecord {
	if k.records[stream] == nil {
		k.records[stream] = &scrubRecord{ended: time.Now(), asked: await.NewFlag()}
	}
	return k.records[stream]
}

func (k *keeper) readRecord(stream string) scrubRecord {
	k.mu.Lock()
	defer k.mu.Unlock()
	return *k.record(stream)
}

// scrubUntilDamaged scrubs a log now, then from time to time and whenever asked. It
// returns errDamaged, or else the error of ctx.
func (k *keeper) scrubUntilDamaged(ctx context.Context, l *Log) error {
	interval := cmp.Or(k.broker.options.scrubInterval, scrubInterval)
	for {
		began := time.Now()
		if err := k.scrub(ctx, l); err != nil {
			return err
		}
		// The voters start together, and should not go on scrubbing together.
		due := time.After(max(interval-rand.N(interval/4), scrubRest*time.Since(began)))
		for resting := true; resting; {
			select {
			case <-due:
				resting = false
			case <-k.readRecord(l.stream).asked:
				record := k.readRecord(l.stream)
				resting = record.checked >= record.wanted
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

// scrub compares the replicas until it knows what this one is worth.
//
// A replica that catches up, or has just started, can lack a message and not yet have
// what replaced it. So a gap counts only if it is still there once the replica has
// stored a barrier that was made after the gap was seen.
func (k *keeper) scrub(ctx context.Context, l *Log) error {
	var earlier *comparison
	for failures := 0; ; failures++ {
		began := time.Now()
		c, group, err := k.compare(ctx, l)
		rest := doubled(minScrubRetry, failures, maxScrubRetry)
		if err == nil {
			rest = max(rest, time.Since(began))
			confirmed := c.repeats(earlier)
			accepted := k.readRecord(l.stream).accepted
			usable := accepted || c.unsurpassed()
			if usable {
				k.admit(group)
			}
			if len(c.gaps) == 0 || confirmed {
				damaged := !accepted && c.mendable()
				k.publish(l.stream, c, damaged)
				if damaged {
					return errDamaged
				}
				if usable {
					return nil
				}
			}
			if err = k.storeBarrier(ctx, l); err == nil {
				earlier = c
			} else if !usable {
				k.broker.warn("this replica of "+l.stream+" "+c.problem()+", and will not lead. "+k.lastResort(), err)
			}
		}
		if !await.Sleep(ctx, rest) {
			return ctx.Err()
		}
	}
}

// compare makes one comparison, and names the log's Raft group.
func (k *keeper) compare(ctx context.Context, l *Log) (_ *comparison, group string, err error) {
	var applied map[string]uint64
	if read := k.broker.options.Applied; read != nil {
		applied, err = read(l.name)
		k.broker.warn("scrubbing "+l.stream+" without this node's own record of it", err)
	}
	local, err := k.awaitReplay(ctx, l.stream)
	if err != nil {
		return nil, "", err
	}
	c, err := l.compare(ctx, local, applied)
	return c, local.group, err
}

// storeBarrier returns once this replica holds all that was acknowledged before.
func (k *keeper) storeBarrier(ctx context.Context, l *Log) error {
	brief, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	seq, err := l.Barrier(brief)
	if err == nil {
		_, err = k.await(ctx, l.stream, func(local localLog) bool { return local.stored >= seq })
	}
	return err
}

func (k *keeper) publish(stream string, c *comparison, damaged bool) {
	problem := c.problem()
	k.mu.Lock()
	r := k.record(stream)
	known := r.problem == problem
	r.checked, r.ended, r.problem, r.damaged = c.upTo, time.Now(), problem, damaged
	k.mu.Unlock()
	log := k.broker.logger.With(zap.String("log", stream), zap.String("problem", problem))
	switch {
	case known:
	case problem == "":
		log.Info("the replica is whole again")
	case damaged:
		log.Error("the replica is damaged; it will not lead, and will refill from the other voters")
	default:
		log.Error("the replica is damaged, and no other voter is known to have what it lacks")
	}
}
