package actors

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
)

// draft is the text of the stream under way. The runner writes it, and sends the
// coordinator one notice until that has looked. So a busy coordinator publishes
// fewer, longer deltas, none is held back, and its mailbox does not grow.
type draft struct {
	ticket lifecycle.Ticket

	mu       sync.Mutex
	written  []*draftPart
	notified bool
}

type draftPart struct {
	ref session.PartRef
	// source is the provider's own ordinal.
	source int
	text   strings.Builder
	native json.RawMessage
	ended  bool
	shown  int // bytes that subscribers have had
}

// drafted is the notice that a draft has grown.
type drafted struct{ draft *draft }

// write adds a delta, and reports whether the coordinator needs a notice.
func (d *draft) write(delta model.Delta) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := slices.IndexFunc(d.written, func(p *draftPart) bool {
		return !p.ended && p.ref.Kind == delta.Kind && p.source == delta.Ordinal
	})
	if i < 0 {
		i = len(d.written)
		d.written = append(d.written, d.begin(delta))
	}
	d.written[i].text.WriteString(delta.Text)
	if delta.Native != nil {
		d.written[i].native = slices.Clone(delta.Native)
	}
	notify := !d.notified
	d.notified = true
	return notify
}

// begin makes a new part. That ends the previous one of its kind, and reasoning.
func (d *draft) begin(delta model.Delta) *draftPart {
	ref := session.PartRef{Message: d.ticket.Message, Kind: delta.Kind, Field: delta.Field}
	for _, p := range d.written {
		if p.ref.Kind == delta.Kind {
			ref.Ordinal++
		}
		p.ended = p.ended || p.ref.Kind == delta.Kind || p.ref.Kind == session.ReasoningPart
	}
	return &draftPart{ref: ref, source: delta.Ordinal}
}

// parts returns the text so far. Whatever is written later sends a new notice.
func (d *draft) parts() []lifecycle.Part {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.notified = false
	parts := make([]lifecycle.Part, len(d.written))
	for i, p := range d.written {
		parts[i] = lifecycle.Part{PartRef: p.ref, Text: p.text.String(), Native: p.native, Ended: p.ended}
	}
	return parts
}

// unshown returns the delta that takes subscribers to text, if they lack any of it.
func (d *draft) unshown(ref session.PartRef, text string) (session.Delta, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, p := range d.written {
		if p.ref == ref && p.shown < len(text) {
			delta := session.Delta{PartRef: ref, Text: text[p.shown:], Offset: p.shown}
			p.shown = len(text)
			return delta, true
		}
	}
	return session.Delta{}, false
}

// withDeltas puts the last delta of each part before the part's end, so that a
// part's deltas always add up to its text.
func (d *draft) withDeltas(events []session.Event) []session.Event {
	all := make([]session.Event, 0, len(events)+2)
	for _, e := range events {
		if ended, ok := e.Data.(session.PartEnded); ok {
			if delta, ok := d.unshown(ended.PartRef, ended.Text); ok {
				live := e
				live.Seq, live.Data = e.Seq-1, delta
				all = append(all, live)
			}
		}
		all = append(all, e)
	}
	return all
}

// showDraft journals the parts that have begun or ended, and then publishes what
// is new in the open ones.
func (c *coordinator) showDraft(d *draft) {
	if d != c.draft {
		return
	}
	parts := d.parts()
	news := !slices.EqualFunc(parts, c.state.Step().Parts, func(a, b lifecycle.Part) bool { return a.Ended == b.Ended })
	if news && c.join == nil && len(c.backlog) == 0 {
		c.report(lifecycle.Streaming{Ticket: d.ticket, Parts: parts})
	}
	if d != c.draft {
		return
	}
	var deltas []session.Event
	for i, p := range c.state.Step().Parts {
		if delta, ok := d.unshown(p.PartRef, parts[i].Text); ok {
			deltas = append(deltas, session.Event{
				Session: c.owner.Session, Directory: c.state.Info.Directory, Seq: c.state.Next - 1, Time: c.host.now(), Data: delta,
			})
		}
	}
	c.host.publishDeltas(deltas)
}
