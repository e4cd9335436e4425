package member

import (
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/port"
)

// checkClock decides whether this node's clock lets it own sessions. A new node first
// waits for a reading of every other node's clock, unless it has waited long enough.
func (s *Self) checkClock(waitedEnough bool) {
	others := s.Others()
	if !waitedEnough && slices.ContainsFunc(others, lacksClockReading) {
		return
	}
	others = slices.DeleteFunc(others, lacksClockReading)
	if !isOutlier(s.table.At(s.config.Address), others, s.config.MaxSkew) {
		s.setState(port.Up)
		return
	}
	changed := s.setState(port.Skewed)
	if changed {
		s.config.Logger.Error("this node's clock is too far from the others', so it owns no sessions",
			zap.Duration("max_skew", s.config.MaxSkew))
		s.vacate()
	}
}

func lacksClockReading(m Member) bool { return len(m.clockAhead) == 0 }

// isOutlier reports whether self's clock is further than bound from most others'.
// Delay only ever makes a clock seem behind, so the highest reading counts.
func isOutlier(self Member, others []Member, bound time.Duration) bool {
	differing := 0
	for _, m := range others {
		if slices.Max(m.clockAhead).Abs() > bound {
			differing++
		}
	}
	if len(others) == 1 && differing == 1 {
		return yieldsTo(self, others[0])
	}
	return 2*differing > len(others)
}

// yieldsTo settles a dispute of two clocks, where neither has a majority. A node that was
// outvoted earlier stays out. Otherwise the one that joined later does.
func yieldsTo(self, other Member) bool {
	selfSkewed := self.State == port.Skewed
	otherSkewed := other.State == port.Skewed
	if selfSkewed != otherSkewed {
		return selfSkewed
	}
	return self.LeaseID > other.LeaseID
}
