package client

import (
	"errors"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

var errRestarted = errors.New("the model's reply was started again")

// sessionProgress is what a turn has seen of one session.
type sessionProgress struct {
	id string
	// next is the next sequence number to read from Troupe's log.
	next  uint64
	steps map[string]*step
	// answered is true if the latest step has ended without calling a tool.
	answered bool
	// failedStep is the EventDiscarded for the latest step, if that failed. It is
	// emitted only if the execution goes on, as it does after a context overflow.
	failedStep Event
	// compaction is the id of the latest compaction, and compacted holds those that have ended.
	compaction string
	compacted  map[string]bool
}

// step is one attempt at an assistant message.
type step struct {
	started session.Millis
	// staleBefore is set when OpenCode's history, and not the stream, showed the step's
	// start. Live events of an earlier attempt may then still arrive, and are ignored.
	staleBefore session.Millis
	attempt     int
	parts       []*part
	calls       map[string]*call
	// streamed is true once EventStreamed was emitted.
	streamed bool
	ended    bool
}

// part is one text, or one stretch of reasoning.
type part struct {
	kind    EventKind
	ordinal int
	// text is what has been emitted so far.
	text strings.Builder
	// live is true if no delta was missed. Otherwise deltas are ignored, and the rest
	// of the text comes with the event that ends the part.
	live bool
}

type call struct {
	tool  string
	input []byte
	// called and settled are true once EventCall and EventResult were emitted.
	called, settled bool
	// shown is the offset that follows the last EventOutput.
	shown int64
}

func (p *sessionProgress) apply(e serverEvent, emit func(Event)) {
	if d, ok := e.data.(protocol.CompactionData); ok {
		p.applyCompaction(e, d, emit)
		return
	}
	if e.message == "" {
		return
	}
	emitInStep := func(out Event) {
		out.Session = p.id
		out.Message = e.message
		emit(out)
	}
	s := p.ensureStep(e, emit)
	if s.ended || e.isLiveBefore(s.staleBefore) {
		return
	}
	switch d := e.data.(type) {
	case protocol.RetryData:
		if d.Attempt > s.attempt {
			s.attempt = d.Attempt
			s.parts = nil
			s.streamed = false
			emitInStep(Event{Kind: EventRetry, Attempt: d.Attempt, At: d.At.Time(), Err: failureOrUnknown(d.Error)})
		}
	case protocol.DeltaData:
		if part, _ := s.ensurePart(e.kind, d.Ordinal); part.live {
			part.add(d.Delta, emitInStep)
		}
	case protocol.PartData:
		s.applyPart(e, d, emitInStep)
	case protocol.ToolStartedData:
		if s.calls[d.ID] == nil {
			s.calls[d.ID] = &call{tool: d.Name}
		}
	case protocol.ToolData:
		s.applyTool(e, d, emitInStep)
	case protocol.ToolProgressData:
		s.applyOutput(d, emitInStep)
	case protocol.StepRef:
		if len(s.calls) > 0 { // Otherwise the step's end comes next, and says whether it was cut.
			s.finishStream(false, emitInStep)
		}
	case protocol.StepEndedData:
		if e.kind == protocol.EventStepFailed {
			p.failedStep = Event{Kind: EventDiscarded, Session: p.id, Message: e.message, Err: failureOrUnknown(d.Error)}
		} else {
			s.finishStream(d.Finish == session.FinishLength && len(s.calls) == 0, emitInStep)
			p.answered = len(s.calls) == 0
		}
		s.ended = true
		s.parts = nil
		s.calls = nil
	}
}

// ensureStep returns the attempt that e is about. It starts one if the step is new, or
// if e is the start of a later attempt.
func (p *sessionProgress) ensureStep(e serverEvent, emit func(Event)) *step {
	old := p.steps[e.message]
	d, _ := e.data.(protocol.StepStartedData)
	if old != nil && (old.started == 0 || d.Started <= old.started) {
		return old
	}
	p.discardFailedStep(emit)
	s := &step{started: d.Started, calls: map[string]*call{}}
	if e.replayed && e.next == 0 {
		s.staleBefore = s.started
	}
	if old != nil {
		s.attempt = old.attempt
		if len(old.parts) > 0 { // The retry event was missed, so take the text back now.
			emit(Event{Kind: EventDiscarded, Session: p.id, Message: e.message, Err: errRestarted})
		}
	}
	p.steps[e.message] = s
	p.answered = false
	return s
}

func (p *sessionProgress) discardFailedStep(emit func(Event)) {
	if p.failedStep.Err != nil {
		emit(p.failedStep)
		p.failedStep = Event{}
	}
}

func (p *sessionProgress) applyCompaction(e serverEvent, d protocol.CompactionData, emit func(Event)) {
	if e.kind == protocol.EventCompactionStarted {
		p.compaction = e.message
		if !p.compacted[e.message] {
			p.discardFailedStep(emit)
		}
		return
	}
	if !p.compacted[p.compaction] {
		p.compacted[p.compaction] = true
		emit(Event{Kind: EventCompacted, Session: p.id, Err: failure(d.Error)})
	}
}

// markPartsIncomplete notes that deltas may have been missed.
func (p *sessionProgress) markPartsIncomplete() {
	for _, s := range p.steps {
		for _, part := range s.parts {
			part.live = false
		}
	}
}

func (s *step) finishStream(cut bool, emit func(Event)) {
	if !s.streamed {
		s.streamed = true
		emit(Event{Kind: EventStreamed, Cut: cut})
	}
}

// ensurePart returns the part that an event is about, and adds it if it is new.
func (s *step) ensurePart(eventType string, ordinal int) (p *part, added bool) {
	kind := EventText
	if strings.HasPrefix(eventType, "session.reasoning.") {
		kind = EventReasoning
	}
	for _, p := range s.parts {
		if p.kind == kind && p.ordinal == ordinal {
			return p, false
		}
	}
	p = &part{kind: kind, ordinal: ordinal}
	s.parts = append(s.parts, p)
	return p, true
}

// applyPart handles the start of a part, which has no text, or its end, which has all of it.
func (s *step) applyPart(e serverEvent, d protocol.PartData, emit func(Event)) {
	p, added := s.ensurePart(e.kind, d.Ordinal)
	if d.Text == nil {
		p.live = added && !e.replayed
		return
	}
	p.live = false
	whole := *d.Text
	if strings.HasPrefix(p.text.String(), whole) {
		return // Nothing is new. After a crash, the server may even have less than was streamed.
	}
	if rest, ok := strings.CutPrefix(whole, p.text.String()); ok {
		p.add(rest, emit)
		return
	}
	// The server has other text than was streamed. Take the step's text back, and emit it again.
	emit(Event{Kind: EventDiscarded, Err: errRestarted})
	for _, other := range s.parts {
		text := other.text.String()
		if other == p {
			text = whole
		}
		other.text.Reset()
		other.add(text, emit)
	}
}

func (p *part) add(text string, emit func(Event)) {
	if text != "" {
		p.text.WriteString(text)
		emit(Event{Kind: p.kind, Part: p.ordinal, Text: text})
	}
}

// applyTool handles a tool call or its result.
func (s *step) applyTool(e serverEvent, d protocol.ToolData, emit func(Event)) {
	c := s.calls[d.ID]
	if c == nil || c.settled { // It is nil if a subagent made the call before this turn.
		return
	}
	if e.kind == protocol.EventToolCalled {
		if !c.called {
			c.called = true
			c.input = d.Input
			emit(Event{Kind: EventCall, Call: d.ID, Tool: c.tool, Input: c.input})
		}
		return
	}
	var blocks []string
	for _, block := range d.Content {
		if block.Text != nil {
			blocks = append(blocks, *block.Text)
		}
	}
	c.settled = true
	emit(Event{
		Kind:     EventResult,
		Call:     d.ID,
		Tool:     c.tool,
		Input:    c.input,
		Text:     strings.Join(blocks, "\n"),
		Metadata: d.Metadata,
		Err:      failure(d.Error),
	})
}
