package feed

import (
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// assembler makes the deltas of each part of one session add up to the part's text. It
// tracks how much of each open part listeners have had, lets through only the deltas that go
// on from there, and fills in the rest when the part ends.
//
// Text can be missing for two reasons. On the session's owner, the last of a part is journaled
// before it has been published. On another node, deltas can be lost on the way.
type assembler struct {
	open []openPart
}

// openPart is a part that has started and not ended.
type openPart struct {
	ref session.PartRef
	// startSeq is the sequence number of its start. A retried step uses its parts' refs again,
	// and this tells a late delta of the earlier attempt from one of this attempt.
	startSeq uint64
	// sent is how many bytes of its text listeners have had.
	sent int
}

// find returns nil if the part is not open.
func (a *assembler) find(ref session.PartRef) *openPart {
	for i := range a.open {
		if a.open[i].ref == ref {
			return &a.open[i]
		}
	}
	return nil
}

func (a *assembler) start(p openPart) {
	a.end(p.ref)
	a.open = append(a.open, p)
}

func (a *assembler) end(ref session.PartRef) {
	a.open = slices.DeleteFunc(a.open, func(p openPart) bool { return p.ref == ref })
}

// takeUnsent returns the delta that brings listeners up to text, which is all of a part so far,
// and counts it as sent. It reports false if the part is not open or they lack none of it.
func (a *assembler) takeUnsent(ref session.PartRef, text string) (session.Delta, bool) {
	p := a.find(ref)
	if p == nil || p.sent >= len(text) {
		return session.Delta{}, false
	}
	delta := session.Delta{PartRef: ref, Text: text[p.sent:], Offset: p.sent}
	p.sent = len(text)
	return delta, true
}

// accept counts a delta as sent if it is the next of an open part, and reports whether it was.
// The delta was made when the session's last event was seq.
func (a *assembler) accept(delta session.Delta, seq uint64) bool {
	p := a.find(delta.PartRef)
	if p == nil || seq < p.startSeq || delta.Offset != p.sent {
		return false
	}
	p.sent += len(delta.Text)
	return true
}

// commit takes journaled events, and returns them with the unsent text of each part as a
// delta before that part's end. It does not change the slice that it is given.
func (a *assembler) commit(events []session.Event) []session.Event {
	var merged []session.Event
	copied := 0 // events[:copied] are in merged
	for i, e := range events {
		switch data := e.Data.(type) {
		case session.PartStarted:
			a.start(openPart{ref: data.PartRef, startSeq: e.Seq})
		case session.CompactionStarted:
			a.start(openPart{ref: summaryPart(data.Message), startSeq: e.Seq})
		case session.PartEnded:
			delta, unsent := a.takeUnsent(data.PartRef, data.Text)
			a.end(data.PartRef)
			if !unsent {
				continue
			}
			if merged == nil {
				merged = make([]session.Event, 0, len(events)+2)
			}
			merged = append(merged, events[copied:i]...)
			merged = append(merged, deltaBefore(e, delta))
			copied = i
		case session.StepEnded, session.CompactionEnded, session.RetryScheduled, session.Deleted:
			a.open = nil
		}
	}
	if merged == nil {
		return events
	}
	return append(merged, events[copied:]...)
}

// deltaBefore returns delta as a live event just before e. A live event has the sequence
// number of the journaled one that it follows.
func deltaBefore(e session.Event, delta session.Delta) session.Event {
	e.Seq--
	e.Data = delta
	return e
}

// summaryPart names the one part of a compaction's message.
func summaryPart(message string) session.PartRef {
	return session.PartRef{Message: message, Kind: session.SummaryPart}
}
