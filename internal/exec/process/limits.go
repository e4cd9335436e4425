package process

import (
	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/exec/limits"
)

// Cgroup returns the folder of the cgroup in which trees get theirs, or "" if there is none.
func Cgroup() string { return string(ownCgroup()) }

// CheckLimits returns an error if a limit that is set cannot be had in this process's cgroup.
func CheckLimits(l limits.Limits) error {
	if len(l.Keys()) == 0 {
		return nil
	}
	return l.Check(Cgroup())
}

// SetLimits bounds every tree from now on, as far as the cgroup allows.
func (m *Manager) SetLimits(l limits.Limits) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.limits = l
	m.applyLimits()
}

// ReleaseLimits lets the limits lapse until the next SetLimits. While they hold, a service
// manager cannot start a host in the cgroup that it started the last one in.
func (m *Manager) ReleaseLimits() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.group.Release()
	m.group = nil
}

// applyLimits needs m.mu.
func (m *Manager) applyLimits() {
	if m.cgroup == nil || m.closed {
		return
	}
	var err error
	if m.group, err = m.limits.Apply(m.cgroup.Name()); err != nil {
		m.log.Warn("commands run without a limit", zap.Error(err))
	}
}
