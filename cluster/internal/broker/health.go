package broker

import (
	"context"
	"fmt"
	"slices"
	"time"
)

const (
	// healthTimeout is how long Health looks for a leader.
	healthTimeout = 2 * time.Second
	// A replica that answers gets healthSamples looks, healthGrace apart, to show
	// that it keeps up.
	healthSamples = 5
	healthGrace   = 40 * time.Millisecond
)

// Health is what a log's leader knows of its replicas.
type Health struct {
	Leader string
	// Behind are the voters that are offline or not current.
	Behind []string
}

// Health makes a barrier and reports who has stored it: of an idle log, the leader
// would not notice that a replica was wiped. It soon fails if there is no quorum.
func (l *Log) Health(ctx context.Context) (Health, error) {
	start := time.Now()
	brief, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	seq, err := l.Barrier(brief)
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
		names, hopeful := slices.Clone(l.broker.options.Peers), false
		for _, r := range info.Cluster.Replicas {
			// Under load the slower replica always lags, but only by later writes.
			keepsUp := r.Current || r.Active < time.Since(start) && seq+r.Lag <= info.State.LastSeq
			current[r.Name] = !r.Offline && (current[r.Name] || keepsUp)
			hopeful = hopeful || !r.Offline && !current[r.Name]
			if l.broker.options.URL != "" {
				names = append(names, r.Name)
			}
		}
		if !hopeful || sample == healthSamples {
			slices.Sort(names)
			return Health{Leader: info.Cluster.Leader, Behind: slices.DeleteFunc(names, func(name string) bool { return current[name] })}, nil
		}
		time.Sleep(healthGrace)
	}
}
