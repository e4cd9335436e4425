package broker

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	// healthTimeout is how long Health looks for a leader.
	healthTimeout = 2 * time.Second
	// reportTimeout is how long it waits for a voter to report.
	reportTimeout = time.Second
	// A replica that answers is checked up to healthSamples times, healthGrace apart,
	// before it counts as behind.
	healthSamples = 5
	healthGrace   = 40 * time.Millisecond
)

// Health is what a log's leader and its voters know of its replicas.
type Health struct {
	Leader string
	// Behind are the voters that are offline, not current or not proven.
	Behind []string
	// Damaged are the voters whose latest scrub found messages missing.
	Damaged []string
	// ScrubAge is the longest that any voter which answers has gone without a scrub.
	ScrubAge time.Duration
}

// Health makes a barrier and reports who has stored it: of an idle log, the leader
// would not notice that a replica was wiped. It soon fails if there is no quorum.
func (l *Log) Health(ctx context.Context) (Health, error) {
	start := time.Now()
	briefCtx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	seq, err := l.Barrier(briefCtx)
	if err != nil {
		return Health{}, err
	}
	current := map[string]bool{}
	for sample := 1; ; sample++ {
		info, err := l.info(ctx)
		if err != nil {
			return Health{}, fmt.Errorf("ask the leader of %s: %w", l.stream, err)
		}
		current[info.Cluster.Leader] = true
		// The leader knows no name for a voter that it has never met.
		names := slices.Clone(l.broker.options.Peers)
		mayCatchUp := false
		for _, r := range info.Cluster.Replicas {
			// Under load the slower replica always lags, but only by later writes.
			hasBarrier := r.Active < time.Since(start) && seq+r.Lag <= info.State.LastSeq
			keepsUp := r.Current || hasBarrier
			current[r.Name] = !r.Offline && (current[r.Name] || keepsUp)
			if !r.Offline && !current[r.Name] {
				mayCatchUp = true
			}
			if l.broker.options.URL != "" {
				names = append(names, r.Name)
			}
		}
		if !mayCatchUp || sample == healthSamples {
			h := Health{Leader: info.Cluster.Leader}
			l.addReports(ctx, &h, current)
			slices.Sort(names)
			h.Behind = slices.DeleteFunc(names, func(name string) bool { return current[name] })
			return h, nil
		}
		time.Sleep(healthGrace)
	}
}

// addReports adds what the voters say of themselves. One that does not serve its
// replica is not current, whatever the leader thinks.
func (l *Log) addReports(ctx context.Context, h *Health, current map[string]bool) {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	peers := slices.Sorted(slices.Values(l.broker.options.Peers))
	reports := make([]report, len(peers))
	var asking sync.WaitGroup
	for i, peer := range peers {
		asking.Go(func() {
			all, _ := l.broker.askVoter(ctx, peer, reportRequest{}) // No answer is a report of nothing.
			reports[i] = all[l.stream]
		})
	}
	asking.Wait()
	for i, r := range reports {
		if !r.Serving || r.Damaged {
			delete(current, peers[i])
		}
		if r.Problem != "" {
			h.Damaged = append(h.Damaged, peers[i])
		}
		h.ScrubAge = max(h.ScrubAge, r.ScrubAge)
	}
}
