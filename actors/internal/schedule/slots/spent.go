package slots

import (
	"slices"
	"time"

	"github.com/troupe/troupe/actors/session"
)

// maxStretches bounds a [Spent].
const maxStretches = 8

// Spent holds the stretches of time, in order, whose slots have had their turn. Between them
// lie the slots that were passed over. A clock that was far ahead and is put right comes
// back to those, and the schedule goes on there without using any slot twice.
type Spent []Stretch

// Stretch reaches from one slot to another, and includes both.
type Stretch struct {
	From session.Millis `json:"from"`
	To   session.Millis `json:"to"`
}

// Next returns the first slot of rule after a time that is not spent, or 0 if there is none.
func (s Spent) Next(rule Rule, after session.Millis) session.Millis {
	slot := rule.next(after)
	for _, stretch := range s {
		if stretch.From <= slot && slot <= stretch.To {
			slot = rule.next(stretch.To)
		}
	}
	return slot
}

// With returns s with one more slot of rule.
func (s Spent) With(rule Rule, slot session.Millis) Spent {
	all := append(slices.Clone(s), Stretch{slot, slot})
	slices.SortFunc(all, func(a, b Stretch) int { return int(a.From - b.From) })
	joined := all[:1]
	for _, stretch := range all[1:] {
		last := &joined[len(joined)-1]
		if rule.next(last.To) < stretch.From {
			joined = append(joined, stretch)
		} else {
			last.To = max(last.To, stretch.To)
		}
	}
	if len(joined) > maxStretches {
		return joined.closeSmallestGap()
	}
	return joined
}

// closeSmallestGap gives up some slots that were passed over. It never frees a spent one.
func (s Spent) closeSmallestGap() Spent {
	gapBefore := func(i int) session.Millis { return s[i].From - s[i-1].To }
	smallest := 1
	for i := 2; i < len(s); i++ {
		if gapBefore(i) < gapBefore(smallest) {
			smallest = i
		}
	}
	s[smallest-1].To = s[smallest].To
	return slices.Delete(s, smallest, smallest+1)
}

func (r Rule) next(after session.Millis) session.Millis {
	slot := r(time.UnixMilli(int64(after)))
	if slot.IsZero() {
		return 0
	}
	return session.Millis(slot.UnixMilli())
}
