package actors

import (
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/lag"
)

const (
	// With fewer runners than this, a lag is not of the host's making, and refusing
	// prompts would not cure it.
	minOverloadRunners = 256
	probeInterval      = 5 * time.Millisecond
)

// load decides when new turns are shed, so that those under way, and interrupts,
// are still served in good time.
type load struct {
	runners atomic.Int64
	crowded signal
	gate    lag.Gate
}

func (l *load) runnerStarted() {
	if l.runners.Add(1) == minOverloadRunners {
		l.crowded.raise()
	}
}

// admit returns why a new prompt must come back later, if it must.
func (l *load) admit() error {
	if l.gate.Closed() && l.runners.Load() >= minOverloadRunners {
		return fmt.Errorf("%w: the host is overloaded, and work waits longer than %v (limits.max_lag)", session.ErrLimit, l.gate.Limit)
	}
	return nil
}

// watchLoad measures the lag whenever the host is crowded, and sleeps otherwise.
func (h *Host) watchLoad() {
	l := &h.load
	for l.gate.Limit > 0 && l.crowded.await(h.life, h.life) == nil {
		probe, err := lag.NewProbe()
		if err != nil {
			h.log.Warn("cannot watch for overload", zap.Error(err))
			continue
		}
		for !h.closed() && l.runners.Load() >= minOverloadRunners {
			probe.Measure(h.life, &l.gate)
			time.Sleep(probeInterval)
		}
		l.gate.Observe(time.Now(), 0)
		probe.Close()
	}
}
