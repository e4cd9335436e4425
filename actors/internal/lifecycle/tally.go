package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/session"
)

const (
	// recentTallies is more than the tallies that one commit can change.
	recentTallies = 6
	// maxModelRunes bounds a tally's model, whose name a client may have chosen.
	maxModelRunes = 256
)

// Tally is what one session has itself used of one model on one day.
//
// It follows from the events of the session's own model calls, so it is exact through any
// crash and costs no write of its own. Copied messages are not such events, so a fork or an
// import starts with none. Its figures only grow: of two readings, the larger is the later.
type Tally struct {
	// Since is the time of the first call. It gives the day, and with the model it tells the
	// tally from any other of a session with this id.
	Since session.Millis `json:"since"`
	Model string         `json:"model"`
	Used
}

// Used is the sum of some model calls.
type Used struct {
	session.Usage
	// Steps counts replies and summaries, and Unused the calls that were paid for in vain.
	Steps  int64 `json:"steps,omitempty"`
	Unused int64 `json:"unused,omitempty"`
	// TimeMs is counted only while the session's meter is on.
	TimeMs int64 `json:"timeMs,omitempty"`
}

// Plus returns the sum of u and v.
func (u Used) Plus(v Used) Used {
	return Used{
		Usage:  u.Usage.Plus(v.Usage),
		Steps:  u.Steps + v.Steps,
		Unused: u.Unused + v.Unused,
		TimeMs: u.TimeMs + v.TimeMs,
	}
}

// Spend returns u as a budget counts it.
func (u Used) Spend() session.Spend {
	spend := spendOf(u.Usage, u.Steps)
	spend.TimeMs = u.TimeMs
	return spend
}

// Exceeds reports whether u is a later reading of a tally than v.
func (u Used) Exceeds(v Used) bool {
	more := u.Steps > v.Steps || u.Unused > v.Unused || u.TimeMs > v.TimeMs
	return more || u.Cost > v.Cost || tokensOf(u.Usage) > tokensOf(v.Usage)
}

// Day returns the date in UTC that spending at t counts for.
func Day(t session.Millis) string { return t.Time().UTC().Format(time.DateOnly) }

// DayStart returns the midnight in UTC with which the day of t begins.
func DayStart(t session.Millis) session.Millis {
	const day = session.Millis(24 * time.Hour / time.Millisecond)
	return t - t%day
}

// usedBy returns what an event says that the session has used, and of which model. The
// model is zero if only the open step can tell. It needs the state before the event.
func (s *State) usedBy(data session.Data) (Used, session.ModelRef) {
	switch d := data.(type) {
	case session.StepStreamed:
		if !s.Step().Manual {
			return Used{Usage: d.Usage, Steps: 1}, session.ModelRef{}
		}
	case session.CompactionEnded:
		if d.Failure == nil {
			return Used{Usage: d.Usage, Steps: 1}, session.ModelRef{}
		}
	case session.Wasted:
		return Used{Usage: d.Usage, Unused: 1}, d.Model
	case session.Titled:
		return Used{Usage: growth(s.Info.Usage, d.Total)}, d.Model
	}
	return Used{}, session.ModelRef{}
}

func growth(from, to session.Usage) session.Usage {
	return session.Usage{
		Input:      max(to.Input-from.Input, 0),
		Output:     max(to.Output-from.Output, 0),
		Reasoning:  max(to.Reasoning-from.Reasoning, 0),
		CacheRead:  max(to.CacheRead-from.CacheRead, 0),
		CacheWrite: max(to.CacheWrite-from.CacheWrite, 0),
		Cost:       max(to.Cost-from.Cost, 0),
	}
}

// tally adds to the tally of a day and a model, and moves that to the end. So the tallies
// that a decision has changed are the last ones.
func (s *State) tally(at session.Millis, model session.ModelRef, used Used) {
	t := Tally{Since: at, Model: s.payee(model)}
	tallies := make([]Tally, 0, len(s.Tallies)+1)
	for _, old := range s.Tallies {
		if old.Model == t.Model && DayStart(old.Since) == DayStart(at) {
			t = old
		} else {
			tallies = append(tallies, old)
		}
	}
	t.Used = t.Plus(used)
	tallies = append(tallies, t)
	s.Tallies = tallies
}

// payee names the model that a call counts for. A title of format 1 names none, and counts for the step's.
func (s *State) payee(named session.ModelRef) string {
	if step := s.Step(); step != nil {
		named = cmp.Or(named, step.Writer, step.Model)
	}
	if named.ID == "" && len(s.Tallies) > 0 {
		return s.Tallies[len(s.Tallies)-1].Model
	}
	named = cmp.Or(named, s.Info.Model, session.ModelRef{Provider: "unknown", ID: "unknown"})
	return fmt.Sprintf("%.*s", maxModelRunes, named.String())
}

// RecentTallies returns the tallies that have changed last. They must not be changed.
func (s *State) RecentTallies() []Tally {
	return slices.Clip(s.Tallies[max(len(s.Tallies)-recentTallies, 0):])
}
