package model

// history is the messages as a format sends them.
type history struct {
	// bytes holds the messages, each preceded by a comma. Bytes once written never change.
	bytes []byte
	// signed are the spans that hold signed or encrypted reasoning, or refer to
	// it. The history is well formed without them.
	signed []span

	// role is that of the last message, in the protocols whose roles take turns.
	// Messages and Converse leave it open, so that more blocks can be added to it.
	role string

	// previousEnd is where the previous request ended: before the last assistant message.
	previousEnd int
	// textEnd is where the last text block of a user or a tool ends, in chat completions.
	textEnd int
	// hasCalls says that the history has a tool call, in Messages and Converse.
	hasCalls bool

	// These are only for Converse.
	documents    int  // how many the history has
	closedToText bool // the open message has results, and its model takes no text beside them
}

type span struct {
	from, to int
	instead  string // what stands in its place once it is dropped
}

// appendSigned appends b, and records it as a span of signed reasoning.
func (h *history) appendSigned(b []byte) { h.appendSignedOr(b, "") }

// appendSignedOr is appendSigned for a span that cannot just be left out.
func (h *history) appendSignedOr(b []byte, instead string) {
	if len(b) > 0 {
		h.signed = append(h.signed, span{len(h.bytes), len(h.bytes) + len(b), instead})
	}
	h.bytes = append(h.bytes, b...)
}

// dropSigned removes the spans of signed reasoning. It copies the rest, because a
// request may still be reading the old bytes.
func (h *history) dropSigned() {
	kept := make([]byte, 0, len(h.bytes))
	from := 0
	textEnd := h.textEnd
	for _, s := range h.signed {
		kept = append(kept, h.bytes[from:s.from]...)
		kept = append(kept, s.instead...)
		from = s.to
		if s.to <= textEnd {
			h.textEnd += len(s.instead) - (s.to - s.from)
		}
	}
	h.bytes = append(kept, h.bytes[from:]...)
	h.signed = nil
	h.previousEnd = 0
}
