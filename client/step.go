package client

import (
	"cmp"
	"errors"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

var errRestarted = errors.New("the model's reply was started again")

// member is what a turn has seen of one session.
type member struct {
	id string
	// next is where Troupe's log goes on.
	next  uint64
	steps map[string]*step
	// answered says that the latest step has ended, and asked for no tool.
	answered bool
	// setback takes back the latest step, which failed. It is emitted only if
	// the execution goes on, as it does after an overflow.
	setback Event
	// compaction is the latest to have started.
	compaction string
	compacted  map[string]bool
}

// step is one attempt at an assistant message.
type step struct {
	began session.Millis
	// floor is the same if a history has told of it, since live events of an
	// earlier attempt may then still be on their way.
	floor   session.Millis
	attempt int
	parts   []*part
	calls   map[string]*call
	// streamed says that EventStreamed is out, and over that all is.
	streamed, over bool
}

// part is a text or a stretch of reasoning.
type part struct {
	kind    EventKind
	ordinal int
	said    strings.Builder
	// live says that no delta was missed. Otherwise the rest comes with the part's end.
	live bool
}

type call struct {
	tool            string
	input           []byte
	called, settled bool
}

func (m *member) apply(f fact, emit func(Event)) {
	if d, ok := f.data.(protocol.CompactionData); ok {
		m.compact(f, d, emit)
		return
	}
	if f.message == "" {
		return
	}
	tell := func(e Event) {
		e.Session, e.Message = m.id, f.message
		emit(e)
	}
	s := m.step(f, emit)
	if s.over || !f.replayed && 0 < f.at && f.at < s.floor {
		return
	}
	switch d := f.data.(type) {
	case protocol.RetryData:
		if d.Attempt > s.attempt {
			s.attempt, s.parts, s.streamed = d.Attempt, nil, false
			tell(Event{Kind: EventRetry, Attempt: d.Attempt, At: d.At.Time(), Err: cmp.Or[error](failure(d.Error), errUnexplained)})
		}
	case protocol.PartData, protocol.DeltaData:
		s.speak(f, tell)
	case protocol.ToolStartedData:
		if s.calls[d.ID] == nil {
			s.calls[d.ID] = &call{tool: d.Name}
		}
	case protocol.ToolData:
		s.use(f, d, tell)
	case protocol.StepRef:
		s.finishStream(tell)
	case protocol.StepEndedData:
		if f.kind == protocol.EventStepFailed {
			m.setback = Event{Kind: EventDiscarded, Session: m.id, Message: f.message, Err: cmp.Or[error](failure(d.Error), errUnexplained)}
		} else {
			s.finishStream(tell)
			m.answered = len(s.calls) == 0
		}
		s.over, s.parts, s.calls = true, nil, nil
	}
}

// step returns the attempt that a fact is about, which may begin with it.
func (m *member) step(f fact, emit func(Event)) *step {
	old := m.steps[f.message]
	d, _ := f.data.(protocol.StepStartedData)
	if old != nil && (old.began == 0 || d.Started <= old.began) {
		return old
	}
	m.discard(emit)
	s := &step{began: d.Started, calls: map[string]*call{}}
	if f.replayed && f.next == 0 {
		s.floor = s.began
	}
	if old != nil {
		if s.attempt = old.attempt; len(old.parts) > 0 { // Its retry was missed.
			emit(Event{Kind: EventDiscarded, Session: m.id, Message: f.message, Err: errRestarted})
		}
	}
	m.steps[f.message], m.answered = s, false
	return s
}

func (m *member) discard(emit func(Event)) {
	if m.setback.Err != nil {
		emit(m.setback)
		m.setback = Event{}
	}
}

func (m *member) compact(f fact, d protocol.CompactionData, emit func(Event)) {
	if f.kind == protocol.EventCompactionStarted {
		if m.compaction = f.message; !m.compacted[f.message] {
			m.discard(emit)
		}
	} else if !m.compacted[m.compaction] {
		m.compacted[m.compaction] = true
		emit(Event{Kind: EventCompacted, Session: m.id, Err: failure(d.Error)})
	}
}

// mute notes that deltas may have been missed.
func (m *member) mute() {
	for _, s := range m.steps {
		for _, p := range s.parts {
			p.live = false
		}
	}
}

func (s *step) finishStream(tell func(Event)) {
	if !s.streamed {
		s.streamed = true
		tell(Event{Kind: EventStreamed})
	}
}

func (s *step) part(eventType string, ordinal int) (p *part, fresh bool) {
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

func (s *step) speak(f fact, tell func(Event)) {
	if d, ok := f.data.(protocol.DeltaData); ok {
		if p, _ := s.part(f.kind, d.Ordinal); p.live {
			p.say(d.Delta, tell)
		}
		return
	}
	d := f.data.(protocol.PartData)
	p, fresh := s.part(f.kind, d.Ordinal)
	p.live = fresh && !f.replayed && d.Text == nil
	// A part that a crash has cut short ends with less than was said.
	if d.Text == nil || strings.HasPrefix(p.said.String(), *d.Text) {
		return
	}
	if rest, ok := strings.CutPrefix(*d.Text, p.said.String()); ok {
		p.say(rest, tell)
		return
	}
	// What was said is not what the server has, so the step's text is given afresh.
	tell(Event{Kind: EventDiscarded, Err: errRestarted})
	for _, other := range s.parts {
		text := other.said.String()
		if other.said.Reset(); other == p {
			text = *d.Text
		}
		other.say(text, tell)
	}
}

func (p *part) say(text string, tell func(Event)) {
	if text != "" {
		p.said.WriteString(text)
		tell(Event{Kind: p.kind, Part: p.ordinal, Text: text})
	}
}

func (s *step) use(f fact, d protocol.ToolData, tell func(Event)) {
	c := s.calls[d.ID]
	switch {
	case c == nil || c.settled: // A subagent may have made the call before this turn.
	case f.kind != protocol.EventToolCalled:
		var blocks []string
		for _, block := range d.Content {
			if block.Text != nil {
				blocks = append(blocks, *block.Text)
			}
		}
		c.settled = true
		tell(Event{
			Kind: EventResult, Call: d.ID, Tool: c.tool, Input: c.input,
			Text: strings.Join(blocks, "\n"), Metadata: d.Metadata, Err: failure(d.Error),
		})
	case !c.called:
		c.called, c.input = true, d.Input
		tell(Event{Kind: EventCall, Call: d.ID, Tool: c.tool, Input: c.input})
	}
}
