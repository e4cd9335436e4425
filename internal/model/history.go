package model

// history is the messages as a format sends them.
type history struct {
	// bytes holds the messages, each preceded by a comma. Bytes once written never change.
	bytes []byte
	// signed are the spans that hold signed or encrypted reasoning, or refer to
	// it. The history is well formed without them.
	signed []span

	// The other fields are only for Messages and Converse, whose last message is left
	// open so that more blocks can be added to it.
	role        string // of the open message
	previousEnd int    // where the previous request ended: just before the last assistant message
	hasCalls    bool   // the history has a tool call

	// These are only for Converse.
	documents    int  // how many the history has
	closedToText bool // the open message has results, and its model takes no text beside them
}

type span struct{ from, to int }

// appendSigned appends b, and records it as a span of signed reasoning.
func (h *history) appendSigned(b []byte) {
	h.signed = append(h.signed, span{len(h.bytes), len(h.bytes) + len(b)})
	h.bytes = append(h.bytes, b...)
}

// dropSigned removes the spans of signed reasoning. It copies the rest, because a
// request may still be reading the old bytes.
func (h *history) dropSigned() {
	kept := make([]byte, 0, len(h.bytes))
	from := 0
	for _, s := range h.signed {
		kept = append(kept, h.bytes[from:s.from]...)
		from = s.to
	}
	h.bytes = append(kept, h.bytes[from:]...)
	h.signed = nil
	h.previousEnd = 0
}
