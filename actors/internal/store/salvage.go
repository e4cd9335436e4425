package store

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

// Salvaged is what a repair has made of one stream.
type Salvaged struct {
	// Loss says what the stream lacks, or may lack.
	Loss string
	// Mended means that its indexes or its state cache were wrong.
	Mended bool
	// Session is set for a session that has events, and Frozen if it had work under way.
	Session, Frozen bool
	// Last is the time of a session's last event.
	Last session.Millis
}

// Salvage copies a stream up to its first damage. The copy of a session starts no work by
// itself. Approvals and budgets are dropped if a partial copy could allow more than they did.
func Salvage(from *persistence.Salvage, to *persistence.Journal, stream string, env lifecycle.Env) (Salvaged, error) {
	c := copier{from: from, to: to, stream: stream}
	if !ids.Valid("ses", stream) {
		loss, err := c.shared()
		return Salvaged{Loss: loss}, err
	}
	return c.session(env)
}

type copier struct {
	from   *persistence.Salvage
	to     *persistence.Journal
	stream string
}

// copy copies and audits the stream. cut says that it has stopped at a lost or unreadable record.
func (c copier) copy() (a *Audit, cut bool, err error) {
	source := New(port.SingleJournal(c.from.Journal))
	a, err = source.Audit(c.stream, func(u *persistence.Update) error { return c.to.Mirror(u, nil) })
	if errors.Is(err, persistence.ErrCorrupt) || errors.Is(err, persistence.ErrSequence) {
		return a, true, nil
	}
	return a, false, err
}

func (c copier) erase() error {
	return c.to.Mirror(&persistence.Update{Commit: persistence.Commit{Stream: c.stream}, Erase: true}, nil)
}

func (c copier) session(env lifecycle.Env) (s Salvaged, err error) {
	a, cut, err := c.copy()
	if err != nil {
		return s, err
	}
	s.Mended = len(a.Faults) > 0
	head, err := c.to.Head(c.stream)
	if err != nil || head.Erased {
		return s, err
	}
	if head.Next == 0 {
		if !cut && !c.from.Harmed(c.stream) && !c.from.LostWrites {
			return s, nil // It has only blobs, from a write that a crash has cut short.
		}
		return Salvaged{Loss: "the whole session is lost"}, c.erase()
	}
	if cut { // The first audit has stopped in the middle of a commit.
		a, err = New(port.SingleJournal(c.to)).Audit(c.stream, func(*persistence.Update) error { return nil })
		if err != nil {
			return s, err
		}
	}
	s.Session = true
	s.Frozen = a.State.UnderWay()
	s.Last = a.State.Last
	if cut {
		s.Loss = fmt.Sprintf("its events after %s are lost", timeOf(s.Last))
	} else if c.from.Harmed(c.stream) {
		s.Loss = fmt.Sprintf("any events after %s are lost", timeOf(s.Last))
	}
	last, err := a.seal(env, lifecycle.Freeze{Repair: true})
	if err != nil {
		return s, err
	}
	return s, c.to.Mirror(last, nil)
}

func timeOf(m session.Millis) string { return m.Time().UTC().Format(time.RFC3339) }

// shared copies a stream that is not a session's, and says what it may have lost.
func (c copier) shared() (loss string, err error) {
	harmed := c.from.Harmed(c.stream) || c.from.Harmed(c.stream+spareSuffix)
	_, cut, err := c.copy()
	if err != nil {
		return "", err
	}
	head, err := c.to.Head(c.stream)
	if err != nil {
		return "", err
	}
	doubtful := cut || harmed
	mayLackEnd := head.Next > 0 && (harmed || c.from.LostWrites)
	switch {
	case isRolling(c.stream) && strings.HasSuffix(c.stream, spareSuffix):
		return "", nil // It is copied under the log's main name.
	case c.stream == approvalsStream && (cut || mayLackEnd):
		return "the saved approvals are dropped, since the removal of one may be lost", c.erase()
	case c.stream == BudgetStream && doubtful:
		return "the day's budget may be lost, so work pauses until `troupe budget --reset`", c.erase()
	case c.stream == UsageStream && doubtful:
		return "some usage of deleted sessions may be lost, from reports and from budgets", nil
	case strings.HasPrefix(c.stream, valuesPrefix) && doubtful:
		return "a plugin's stored values may be out of date or lost", nil
	case doubtful && !head.Erased:
		return "its last records may be lost", nil
	}
	return "", nil
}
