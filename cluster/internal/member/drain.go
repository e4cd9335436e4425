package member

import (
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/port"
)

// Retire makes this node take no more sessions. The caller hands over those that it has,
// so the node shows as draining from now on.
func (s *Self) Retire() {
	s.update(func() {
		s.retired = true
		s.vacating++
	})
}

// Retired reports whether this node has been told to retire or to drain.
func (s *Self) Retired() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.retired
}

// Drain retires this node and begins to hand its sessions over, unless it has retired already.
// A retired node claims no session, so it first reattaches to the commands from before its restart.
// If it is too early for that, the error is [ErrJoining].
func (s *Self) Drain() error {
	if s.Retired() {
		return nil
	}
	joining := s.isJoining()
	inherited := s.config.Workload.Reattach()
	if joining && inherited {
		return ErrJoining
	}
	var first bool
	// One update does both, or the node would say for a moment that it is drained.
	s.update(func() {
		first = !s.retired
		if first {
			s.retired = true
			s.vacating++
		}
	})
	if first {
		s.config.Logger.Info("draining: this node hands its sessions over, and takes no more until it is restarted")
		go s.finishVacating()
	}
	return nil
}

func (s *Self) isJoining() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state != port.Up && s.state != port.Skewed
}

// SetDrainDeadline has a drain kill the tools that still run after limit. It replaces
// any earlier deadline.
func (s *Self) SetDrainDeadline(limit time.Duration) {
	s.config.Logger.Info("the drain has a deadline, at which it kills the tools that still run", zap.Duration("in", limit))
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.drainDeadline != nil {
		s.drainDeadline.Stop()
	}
	s.drainDeadline = time.AfterFunc(limit, s.expireDrain)
}

// vacate hands the sessions over, as a drain does, but the node may take new ones afterwards.
func (s *Self) vacate() {
	s.update(func() { s.vacating++ })
	go s.finishVacating()
}

func (s *Self) finishVacating() {
	s.config.Workload.Vacate(s.drainTime)
	s.update(func() {
		s.vacating--
		s.since = 0 // No command from before a restart is left.
	})
}
