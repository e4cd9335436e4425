package broker

import (
	"cmp"
	"context"
	"math"
	"slices"
)

const (
	// holeConfirmations is how many answers must show a hole before it is believed. Each comes
	// from a random replica, so one damaged replica gives all three once in 27 times.
	holeConfirmations = 3

	// everything is the one filter for which the server need not match subjects.
	everything = ">"

	// unknownHorizon holds the position back during a catch-up.
	unknownHorizon = math.MaxUint64
)

// fetched is the next stretch of a log.
type fetched struct {
	batch
	// horizon, unless 0, lies beyond the replacements of all holes so far.
	horizon uint64
	err     error
}

// next gets the entries that follow after. unsettled says that earlier holes
// still lack their horizon.
func (l *Log) next(ctx context.Context, after uint64, failures int, unsettled bool) fetched {
	b, err := l.fetch(ctx, everything, after, failures)
	if err == nil && b.hasHole(after) {
		unsettled = true
		b, err = l.confirm(ctx, after, b)
	}
	switch {
	case err != nil:
		return fetched{err: err}
	case !unsettled:
		return fetched{batch: b}
	case b.more:
		return fetched{batch: b, horizon: unknownHorizon}
	}
	horizon, err := l.Barrier(ctx)
	if err != nil {
		return fetched{err: err}
	}
	return fetched{batch: b, horizon: horizon}
}

// confirm fills b's holes from further answers. The server steps over a message
// that it cannot read just as over one that was replaced.
func (l *Log) confirm(ctx context.Context, after uint64, b batch) (batch, error) {
	answers := 1
	failures := 0
	for answers < holeConfirmations && b.hasHole(after) {
		other, cause := l.fetch(ctx, everything, after, failures)
		if len(other.entries) > 0 {
			b = b.merge(other)
			answers++
			failures = 0
			continue
		}
		if cause == nil {
			cause = errStale
		}
		if err := l.broker.pause(ctx, failures, cause); err != nil {
			return batch{}, err
		}
		failures++
	}
	return b, nil
}

func (b *batch) end() uint64 {
	if len(b.entries) == 0 {
		return 0
	}
	return b.entries[len(b.entries)-1].Seq
}

func (b *batch) hasHole(after uint64) bool { return b.end() > after+uint64(len(b.entries)) }

// merge returns what either batch has of the stretch that both cover.
func (b *batch) merge(other batch) batch {
	end := min(b.end(), other.end())
	all := slices.DeleteFunc(slices.Concat(b.entries, other.entries), func(e entry) bool { return e.Seq > end })
	slices.SortFunc(all, func(x, y entry) int { return cmp.Compare(x.Seq, y.Seq) })
	return batch{
		entries: slices.CompactFunc(all, func(x, y entry) bool { return x.Seq == y.Seq }),
		more:    b.more || other.end() < b.end(),
	}
}
