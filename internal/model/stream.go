package model

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/sse"
)

const (
	defaultMaxLine = 16 << 20
	// maxContent bounds a reply's text, reasoning, signatures and arguments together.
	maxContent = 16 << 20
	// maxBlocks bounds the blocks or items of a reply.
	maxBlocks = 1024
	// maxLabel bounds a call's id and name, and a finish reason.
	maxLabel = 256
	// maxShallow is the most JSON that is given to a validator that recurses
	// without a limit.
	maxShallow = 64 << 10
)

// stream is the part of decoding that every wire format shares.
type stream struct {
	what    string // the format's name for a reply
	onDelta func(Delta)

	begun  bool   // an event has arrived
	size   int    // bytes of content and labels; only growth is progress
	finish string // the provider's reason
	whole  bool   // the stream may end here
	over   bool   // the format's last event has arrived

	texts, thoughts int // the parts begun
}

// read gives each event to take, as valid JSON, until the reply is whole.
func (s *stream) read(e *Endpoint, body io.Reader, progress func(), take func(string) error) error {
	maxLine := cmp.Or(e.MaxLine, defaultMaxLine)
	events := sse.NewReader(body, maxLine)
	for !s.over {
		event, err := events.Next()
		if errors.Is(err, sse.ErrTooLong) {
			return permanent(FailureOutputLimit, "The provider sent an event of more than %d bytes", maxLine)
		}
		data := strings.TrimSpace(string(event.Data))
		if event.Type == "error" {
			return reported(0, 0, data)
		}
		if data == "[DONE]" {
			s.whole, err = s.finish != "", io.EOF
		}
		if err != nil {
			return s.end(string(events.Leftover()), err, take)
		}
		if data == "" || event.Type == "ping" {
			continue
		}
		if !validJSON(data) {
			failure := passing(FailureInvalidOutput, "The provider sent an event that is not JSON: %s", data)
			failure.Failure.Body = data
			return failure
		}
		size, finish := s.size, s.finish
		s.begun = true
		if err := take(data); err != nil {
			return err
		}
		if s.size > size || finish == "" && s.finish != "" {
			progress()
		}
	}
	return s.end("", io.EOF, take)
}

// end decides what a stream came to, given what it held outside its events: a
// reply that was not streamed, a bare error, a web page, or nothing.
func (s *stream) end(leftover string, cause error, take func(string) error) error {
	leftover = strings.TrimSpace(leftover)
	if text, ok := strings.CutPrefix(leftover, "error:"); ok { // llama.cpp's own field
		return reported(0, 0, strings.TrimSpace(text))
	}
	structured := strings.HasPrefix(leftover, "{") || strings.HasPrefix(leftover, "[")
	valid := structured && validJSON(leftover)
	if valid {
		if err := take(leftover); err != nil {
			return err
		}
	}
	switch {
	case s.whole, leftover == "[DONE]" && s.finish != "":
		return nil
	case !errors.Is(cause, io.EOF):
		return cause
	case s.begun || leftover == "" || structured && (!valid || partOfReply(leftover)):
		return passing(FailureInvalidOutput, "The provider's reply ended with no finish reason")
	}
	failure := permanent(FailureInvalidOutput, "The provider's answer is not %s; check its base URL", s.what)
	if message, _, _ := describe(leftover); message != "" {
		failure.Failure.Message += ". It says: " + message
	}
	failure.Failure.Body = leftover
	return failure
}

func partOfReply(object string) bool {
	return gjson.Get(object, "choices").Exists() || gjson.Get(object, "type").Exists()
}

func validJSON(s string) bool {
	if len(s) > maxShallow {
		return json.Valid([]byte(s))
	}
	return gjson.Valid(s)
}

// strayError returns the error in an event of no type that the format knows.
// Gateways report theirs in any shape.
func strayError(event gjson.Result) error {
	if event.IsArray() {
		event = event.Get("0")
	}
	kind := event.Get("type").Str
	if kind == "error" || present(event.Get("error")) || present(event.Get("errors")) ||
		kind == "" && (present(event.Get("message")) || present(event.Get("detail")) || present(event.Get("msg"))) {
		return reported(0, 0, event.Raw)
	}
	return nil
}

func (s *stream) grow(bytes int) error {
	if s.size += bytes; s.size > maxContent {
		return permanent(FailureOutputLimit, "The model's reply is longer than %d MiB", maxContent>>20)
	}
	return nil
}

// open admits one more block to a reply that has some already.
func (s *stream) open(blocks int) error {
	if blocks >= maxBlocks {
		return permanent(FailureOutputLimit, "The model's reply has more than %d parts", maxBlocks)
	}
	return s.grow(1)
}

// A part is a text or reasoning part, which gets its ordinal with its first delta.
type part struct {
	kind    session.PartKind
	ordinal int
	begun   bool
}

func (s *stream) write(p *part, text string, native json.RawMessage) error {
	text = validText(text)
	if err := s.grow(len(text) + len(native)); err != nil || text == "" && native == nil {
		return err
	}
	if !p.begun {
		count := &s.texts
		if p.kind == session.ReasoningPart {
			count = &s.thoughts
		}
		p.ordinal, p.begun = *count, true
		*count++
	}
	s.onDelta(Delta{Kind: p.kind, Ordinal: p.ordinal, Text: text, Native: native})
	return nil
}

func (s *stream) reply(calls []session.Call, usage session.Usage) Reply {
	r := Reply{Calls: calls, Finish: finishOf(s.finish), RawFinish: clip(s.finish, maxLabel), Usage: usage}
	if len(calls) > 0 && (r.Finish == session.FinishStop || r.Finish == session.FinishUnknown) {
		r.Finish = session.FinishToolCalls
	}
	return r
}

// finishOf knows every format's reasons, since gateways pass them through.
func finishOf(reason string) session.Finish {
	switch strings.ToLower(reason) {
	case "length", "max_tokens", "model_length", "max_output_tokens", "model_context_window_exceeded", "incomplete":
		return session.FinishLength
	case "content_filter", "safety", "refusal":
		return session.FinishContentFilter
	case "stop", "eos", "end_turn", "stop_sequence", "completed", "tool_calls", "tool_use", "function_call":
		return session.FinishStop
	}
	return session.FinishUnknown
}
