package model

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
)

const (
	thinkOpen  = "<think>"
	thinkClose = "</think>"
	// taggedNative is the Native of reasoning that came between those tags.
	taggedNative = `{"thinkTags":true}`

	spaces = " \t\r\n"
	// maxSpaces is the longest run of white space that is looked past for a tag.
	maxSpaces = 256
)

// A thinkSplitter turns the <think> blocks with which a reply's text begins into
// reasoning. They come from servers that do not parse them. A tag later in the text
// is something that the model is talking about, and stays text.
type thinkSplitter struct {
	onDelta func(Delta)
	// mayBeOpen says that the prompt may have opened the first block. Text is then kept in
	// undecided, until a closing tag makes it reasoning or the reply's end makes it the answer.
	mayBeOpen bool
	undecided []byte

	state thinkState
	// held is text whose meaning depends on what follows it.
	held string
	// text is the part that held belongs to. Its Native waits for the answer's first delta.
	text Delta

	// unclosed is the reasoning of the block that is open.
	unclosed []byte

	sawBlock bool
	// ordinal is the place of the blocks' part among the reasoning parts. Until that
	// part has begun, it counts the provider's own.
	ordinal int
	begun   bool
}

type thinkState uint8

const (
	beforeAnswer thinkState = iota
	blockStart              // in a block that has had only white space
	inBlock
	inAnswer
)

// write takes the provider's next delta.
func (s *thinkSplitter) write(d Delta) {
	if d.Kind == session.ReasoningPart {
		s.passReasoning(d)
		return
	}
	if d.Ordinal != s.text.Ordinal {
		s.flush()
		s.unclosed = nil // The new part is the answer.
	}
	if s.state == inAnswer {
		s.onDelta(d)
		return
	}
	s.text.Ordinal = d.Ordinal
	if d.Native != nil {
		s.text.Native = d.Native
	}
	if s.mayBeOpen {
		s.awaitTag(d.Text)
	} else {
		s.held += d.Text
	}
	if !s.mayBeOpen {
		s.split()
	}
}

// awaitTag adds text to undecided. Once that has a tag, it becomes held. If the
// tag closes a block, the opening one is supplied.
func (s *thinkSplitter) awaitTag(text string) {
	searched := max(len(s.undecided)-len(thinkClose), 0)
	s.undecided = append(s.undecided, text...)
	opens := bytes.Index(s.undecided[searched:], []byte(thinkOpen))
	closes := bytes.Index(s.undecided[searched:], []byte(thinkClose))
	if closes >= 0 && (opens < 0 || closes < opens) {
		s.held = thinkOpen
	}
	if opens >= 0 || closes >= 0 {
		s.decide()
	}
}

// decide ends the wait for a tag.
func (s *thinkSplitter) decide() {
	s.held += string(s.undecided)
	s.undecided = nil
	s.mayBeOpen = false
}

// split sends as much of held as has a sure meaning.
func (s *thinkSplitter) split() {
	for again := true; again; {
		if s.state == beforeAnswer {
			again = s.open()
		} else {
			again = s.close()
		}
	}
}

// passReasoning passes on the provider's own reasoning, with ordinals that leave room for the blocks' part.
func (s *thinkSplitter) passReasoning(d Delta) {
	s.decide() // This server parses the blocks itself.
	if !s.begun {
		s.ordinal = max(s.ordinal, d.Ordinal+1)
	} else if d.Ordinal >= s.ordinal {
		d.Ordinal++
	}
	s.onDelta(d)
}

// open reports whether a block has begun. If none can any more, it begins the answer.
func (s *thinkSplitter) open() bool {
	rest := s.afterSpaces()
	if inside, ok := strings.CutPrefix(rest, thinkOpen); ok {
		s.held = inside
		s.state = blockStart
		s.sawBlock = true
		return true
	}
	if !strings.HasPrefix(thinkOpen, rest) {
		s.flush()
	}
	return false
}

// close sends what is surely reasoning, and reports whether the block has ended.
func (s *thinkSplitter) close() bool {
	reasoning, after, closed := strings.Cut(s.held, thinkClose)
	if i := strings.LastIndexByte(reasoning, '<'); !closed && i >= 0 && strings.HasPrefix(thinkClose, reasoning[i:]) {
		reasoning, after = reasoning[:i], reasoning[i:]
	}
	// A model whose thinking is switched off writes a blank block, which makes no part.
	isBlank := s.state == blockStart && len(reasoning) <= maxSpaces && strings.TrimLeft(reasoning, spaces) == ""
	if !isBlank {
		s.state = inBlock
		s.sendReasoning(reasoning)
	}
	if !isBlank || closed {
		s.held = after
	}
	if closed {
		s.state = beforeAnswer
		s.unclosed = nil
	}
	return closed
}

// afterSpaces returns held without its leading white space.
func (s *thinkSplitter) afterSpaces() string {
	head := s.held[:min(len(s.held), maxSpaces)]
	return s.held[len(head)-len(strings.TrimLeft(head, spaces)):]
}

func (s *thinkSplitter) sendReasoning(text string) {
	if text == "" {
		return
	}
	s.unclosed = append(s.unclosed, text...)
	d := Delta{Kind: session.ReasoningPart, Ordinal: s.ordinal, Text: text}
	if !s.begun {
		s.begun = true
		d.Native = json.RawMessage(taggedNative)
	}
	s.onDelta(d)
}

// flush sends what is held, and looks for no more tags. It must be called when the reply ends.
func (s *thinkSplitter) flush() {
	s.decide()
	switch s.state {
	case beforeAnswer:
		s.text.Kind = session.TextPart
		s.text.Text = s.held
		if s.sawBlock {
			s.text.Text = s.afterSpaces()
		}
		if s.text.Text != "" {
			s.onDelta(s.text)
		}
	case blockStart, inBlock:
		s.sendReasoning(s.held)
	case inAnswer:
	}
	s.held = ""
	s.state = inAnswer
}

// answerUnclosed sends a block that was never closed once more, as text. It follows flush if the
// model has ended the reply itself and made no call: its answer is then in the block.
func (s *thinkSplitter) answerUnclosed() {
	s.text.Kind = session.TextPart
	s.text.Text = string(bytes.TrimLeft(s.unclosed, spaces))
	if s.text.Text != "" {
		s.onDelta(s.text)
	}
}

func isTagged(p session.Part) bool {
	return p.Kind == session.ReasoningPart && nativeField(string(p.Native), "thinkTags").Bool()
}

// withThinkTags puts reasoning that came between tags back at the start of the text.
// The model's chat template looks for it there, and decides whether to keep it.
func withThinkTags(parts []session.Part) []session.Part {
	i := slices.IndexFunc(parts, isTagged)
	if i < 0 {
		return parts
	}
	block := thinkOpen + parts[i].Text + thinkClose
	parts = slices.Delete(parts, i, i+1)
	first := slices.IndexFunc(parts, hasText)
	if first < 0 {
		return append(parts, session.Part{Kind: session.TextPart, Text: block})
	}
	parts[first].Text = block + "\n\n" + parts[first].Text
	return parts
}
