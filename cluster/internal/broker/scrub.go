package broker

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/base/backoff"
)

const (
	defaultScrubInterval = time.Hour
	// scrubRestFactor keeps a large log from being scrubbed all the time. It rests at
	// least this many times as long as its last scrub took.
	scrubRestFactor = 10
)

// scrubBackoff paces the comparisons of a scrub that has decided nothing yet.
var scrubBackoff = backoff.Policy{Min: 250 * time.Millisecond, Max: 8 * time.Second}

var errDamaged = errors.New("the replica lacks what another has")

// A scrubRecord is what the scrubs of one log have found. It outlives a restart of
// the server, and the repairer's lock guards it.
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

// record needs the repairer's lock.
func (rp *repairer) record(stream string) *scrubRecord {
	if rp.records[stream] == nil {
		rp.records[stream] = &scrubRecord{ended: time.Now(), asked: await.NewFlag()}
	}
	return rp.records[stream]
}

func (rp *repairer) readRecord(stream string) scrubRecord {
	rp.mu.Lock()
	defer rp.mu.Unlock()
	return *rp.record(stream)
}

// scrubUntilDamaged scrubs a log now, then from time to time and whenever asked. It
// returns errDamaged, or else the error of ctx.
func (rp *repairer) scrubUntilDamaged(ctx context.Context, l *Log) error {
	interval := cmp.Or(rp.broker.options.ScrubInterval, defaultScrubInterval)
	for {
		began := time.Now()
		if err := rp.scrub(ctx, l); err != nil {
			return err
		}
		// The voters start together, and should not go on scrubbing together.
		due := time.After(max(interval-rand.N(interval/4), scrubRestFactor*time.Since(began)))
		for resting := true; resting; {
			select {
			case <-due:
				resting = false
			case <-rp.readRecord(l.stream).asked:
				record := rp.readRecord(l.stream)
				resting = record.checked >= record.wanted
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

// scrub compares the replicas until it knows whether this one is whole, or what it lacks.
//
// A replica that catches up, or has just started, can lack a message and not yet have
// what replaced it. So a gap counts only if it is still there once the replica has
// stored a barrier that was made after the gap was seen.
func (rp *repairer) scrub(ctx context.Context, l *Log) error {
	var earlier *comparison
	for failures := 0; ; failures++ {
		began := time.Now()
		c, group, err := rp.compare(ctx, l)
		rest := scrubBackoff.Delay(failures + 1)
		if err == nil {
			rest = max(rest, time.Since(began))
			confirmed := c.repeats(earlier)
			accepted := rp.readRecord(l.stream).accepted
			usable := accepted || c.othersLackTheSame()
			if usable {
				rp.allowToLead(group)
			}
			if len(c.gaps) == 0 || confirmed {
				damaged := !accepted && c.repairable()
				rp.recordOutcome(l.stream, c, damaged)
				if damaged {
					return errDamaged
				}
				if usable {
					return nil
				}
			}
			err = rp.storeBarrier(ctx, l)
			if err == nil {
				earlier = c
			} else if !usable {
				rp.broker.warn("this replica of "+l.stream+" "+c.problem()+", and will not lead. "+rp.lossAdvice(), err)
			}
		}
		if !await.Sleep(ctx, rest) {
			return ctx.Err()
		}
	}
}

// compare makes one comparison, and names the log's Raft group.
func (rp *repairer) compare(ctx context.Context, l *Log) (_ *comparison, group string, err error) {
	var applied map[string]uint64
	if read := rp.broker.options.Applied; read != nil {
		applied, err = read(l.name)
		rp.broker.warn("scrubbing "+l.stream+" without this node's own record of it", err)
	}
	local, err := rp.awaitReplay(ctx, l.stream)
	if err != nil {
		return nil, "", err
	}
	c, err := l.compare(ctx, local, applied)
	return c, local.group, err
}

// storeBarrier returns once this replica holds all that was acknowledged before.
func (rp *repairer) storeBarrier(ctx context.Context, l *Log) error {
	briefCtx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	seq, err := l.Barrier(briefCtx)
	if err == nil {
		_, err = rp.awaitLog(ctx, l.stream, func(local localLog) bool { return local.stored >= seq })
	}
	return err
}

// recordOutcome records and logs the outcome of a scrub.
func (rp *repairer) recordOutcome(stream string, c *comparison, damaged bool) {
	problem := c.problem()
	rp.mu.Lock()
	r := rp.record(stream)
	known := r.problem == problem
	r.checked = c.upTo
	r.ended = time.Now()
	r.problem = problem
	r.damaged = damaged
	rp.mu.Unlock()
	log := rp.broker.logger.With(zap.String("log", stream), zap.String("problem", problem))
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
