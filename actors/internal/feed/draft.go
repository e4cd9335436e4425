package feed

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
)

// Draft is the text of a step while its model streams. The runner writes it and the
// coordinator reads it.
//
// The coordinator gets one notice, however much is written, until it has called [Draft.Parts].
// So a busy coordinator publishes fewer and longer deltas, no text is held back, and its
// mailbox does not grow.
type Draft struct {
	// Ticket names the model call that writes the draft.
	Ticket lifecycle.Ticket
	notify func()
	// assembler is used by the coordinator alone.
	assembler assembler

	mu       sync.Mutex
	parts    []*draftPart
	notified bool
}

type draftPart struct {
	ref session.PartRef
	// providerOrdinal is the number that the provider has given the part.
	providerOrdinal int
	text            strings.Builder
	native          json.RawMessage
	ended           bool
}

// NewDraft returns an empty draft. Write calls notify, which must not block, to send the notice.
func NewDraft(ticket lifecycle.Ticket, notify func()) *Draft {
	return &Draft{Ticket: ticket, notify: notify}
}

// Write adds a delta from the model.
func (d *Draft) Write(delta model.Delta) {
	d.mu.Lock()
	part := d.partFor(delta)
	part.text.WriteString(delta.Text)
	if delta.Native != nil {
		part.native = slices.Clone(delta.Native)
	}
	needsNotice := !d.notified
	d.notified = true
	d.mu.Unlock()

	if needsNotice {
		d.notify()
	}
}

// partFor returns the open part that delta belongs to, and starts one if there is none.
// A new part ends the previous one of its kind, and any reasoning.
func (d *Draft) partFor(delta model.Delta) *draftPart {
	for _, p := range d.parts {
		if !p.ended && p.ref.Kind == delta.Kind && p.providerOrdinal == delta.Ordinal {
			return p
		}
	}
	ref := session.PartRef{Message: d.Ticket.Message, Kind: delta.Kind, Field: delta.Field}
	for _, p := range d.parts {
		if p.ref.Kind == delta.Kind {
			ref.Ordinal++
			p.ended = true
		}
		if p.ref.Kind == session.ReasoningPart {
			p.ended = true
		}
	}
	part := &draftPart{ref: ref, providerOrdinal: delta.Ordinal}
	d.parts = append(d.parts, part)
	return part
}

// Parts returns the parts as they stand, and takes the notice: the next write sends another.
func (d *Draft) Parts() []lifecycle.Part {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.notified = false
	parts := make([]lifecycle.Part, len(d.parts))
	for i, p := range d.parts {
		parts[i] = lifecycle.Part{PartRef: p.ref, Text: p.text.String(), Native: p.native, Ended: p.ended}
	}
	return parts
}

// Text returns each part's text so far, for an [op.View]. A nil draft has none.
func (d *Draft) Text() []session.Delta {
	if d == nil {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	var text []session.Delta
	for _, p := range d.parts {
		text = append(text, session.Delta{PartRef: p.ref, Text: p.text.String()})
	}
	return text
}
