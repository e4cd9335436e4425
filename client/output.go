package client

import (
	"encoding/json"

	"github.com/troupe/troupe/internal/front/protocol"
)

// maxQueuedOutputs is how many events may wait for the caller before live output is left out.
const maxQueuedOutputs = 256

// applyOutput emits what is new in a running command's progress. A host that has restarted
// sends the output again from its start.
func (s *step) applyOutput(d protocol.ToolProgressData, emit func(Event)) {
	c := s.calls[d.ID]
	var p protocol.ShellProgress
	_ = json.Unmarshal(d.Metadata, &p) // Each tool has metadata of its own.
	end := p.Offset + int64(len(p.Output))
	if c == nil || !c.called || c.settled || p.ShellID == "" || p.Output == "" || end <= c.shown {
		return
	}
	known := max(c.shown-p.Offset, 0)
	c.shown = end
	emit(Event{Kind: EventOutput, Call: d.ID, Tool: c.tool, Input: c.input, Text: p.Output[known:], Offset: p.Offset + known})
}
