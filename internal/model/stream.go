package model

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"time"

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
	// maxShallow is the most bytes given to gjson's validator. It is fast, but recurses
	// without a limit, so a large input could overflow the stack.
	maxShallow = 64 << 10
	// maxSilentThinking is how long pings count as progress while a model thinks.
	maxSilentThinking = time.Hour
)

// stream is the part of decoding that every wire format shares.
type stream struct {
	replyName string // what the format calls a reply, for error messages
	onDelta   func(Delta)

	begun    bool   // an event has arrived
	size     int    // bytes of content and labels; only growth is progress
	finish   string // the provider's reason
	complete bool   // the stream may end here
	ended    bool   // the format's last event has arrived

	// thinking says that a block of reasoning is open. A provider may hide the
	// reasoning, and send only pings for many minutes.
	thinking bool
	// silentSince is when such pings began. It is zero after real progress.
	silentSince time.Time

	// billed is the cost that a gateway has reported outside the usage, or zero.
	billed float64

	textParts, reasoningParts int // how many parts of each kind have begun
}

// read passes each event to handle, as valid JSON, until the stream ends.
func (s *stream) read(e *Endpoint, body io.Reader, progress func(), handle func(string) error) error {
	maxLine := cmp.Or(e.MaxLine, defaultMaxLine)
	events := sse.NewReader(body, maxLine)
	events.KeepAlives = true // Gateways send comments in place of pings.
	for !s.ended {
		event, err := events.Next()
		if errors.Is(err, sse.ErrTooLong) {
			return eventTooLong(maxLine)
		}
		data := strings.TrimSpace(string(event.Data))
		if event.Type == "error" {
			return providerError(0, 0, data)
		}
		if data == "[DONE]" {
			s.complete = s.finish != ""
			err = io.EOF
		}
		if err != nil {
			return s.end(string(events.Leftover()), err, handle)
		}
		if data == "" || event.Type == "ping" {
			if err := s.ping(progress); err != nil {
				return err
			}
			continue
		}
		if !validJSON(data) {
			return notJSON(data)
		}
		s.billed = cmp.Or(gatewayBill(data), s.billed)
		if err := s.advance(progress, func() error { return handle(data) }); err != nil {
			return err
		}
	}
	return s.end("", io.EOF, handle)
}

// advance handles one event, and calls progress if that took the reply further.
func (s *stream) advance(progress func(), handle func() error) error {
	sizeBefore := s.size
	hadFinish := s.finish != ""
	s.begun = true
	if err := handle(); err != nil {
		return err
	}
	gotFinish := !hadFinish && s.finish != ""
	if s.size <= sizeBefore && !gotFinish {
		return s.ping(progress)
	}
	s.silentSince = time.Time{}
	progress()
	return nil
}

// ping takes an event that adds nothing to the reply. It is progress only while the model thinks.
func (s *stream) ping(progress func()) error {
	if !s.thinking {
		return nil
	}
	if s.silentSince.IsZero() {
		s.silentSince = time.Now()
	}
	if time.Since(s.silentSince) >= maxSilentThinking {
		// It is not retried, since each attempt would be paid for as long.
		return permanent(FailureTimeout, "The model thought for %v without any output", maxSilentThinking)
	}
	progress()
	return nil
}

func eventTooLong(limit int) *Error {
	return permanent(FailureOutputLimit, "The provider sent an event of more than %d bytes", limit)
}

// begunTwice is the failure for a gateway's own retry, which would double the text.
func begunTwice() *Error {
	return transient(FailureInvalidOutput, "The provider began its reply a second time")
}

func notJSON(data string) *Error {
	failure := transient(FailureInvalidOutput, "The provider sent an event that is not JSON: %s", data)
	failure.Failure.Body = data
	return failure
}

// end returns nil if the stream ended with a complete reply, and otherwise why not.
// leftover is what the body held outside any event: a reply that was not streamed,
// a bare error, a web page, or nothing.
func (s *stream) end(leftover string, cause error, handle func(string) error) error {
	leftover = strings.TrimSpace(leftover)
	if text, ok := strings.CutPrefix(leftover, "error:"); ok { // llama.cpp's own field
		return providerError(0, 0, strings.TrimSpace(text))
	}
	structured := strings.HasPrefix(leftover, "{") || strings.HasPrefix(leftover, "[")
	valid := structured && validJSON(leftover)
	if valid {
		if err := handle(leftover); err != nil {
			return err
		}
	}
	switch {
	case s.complete, leftover == "[DONE]" && s.finish != "":
		return nil
	case !errors.Is(cause, io.EOF):
		return cause
	case s.begun, leftover == "", structured && (!valid || partOfReply(leftover)):
		// It began like a reply, or was empty, so the connection may just have been cut.
		return transient(FailureInvalidOutput, "The provider's reply ended with no finish reason")
	}
	failure := permanent(FailureInvalidOutput, "The provider's answer is not %s; check its base URL", s.replyName)
	if message, _, _ := describe(leftover); message != "" {
		failure.Failure.Message += ". It says: " + message
	}
	failure.Failure.Body = leftover
	return failure
}

func partOfReply(object string) bool {
	return gjson.Get(object, "[choices,candidates,0.candidates,type].0").Exists()
}

func validJSON(s string) bool {
	if len(s) > maxShallow {
		return json.Valid([]byte(s))
	}
	return gjson.Valid(s)
}

// gatewayError returns the error in an event whose type the format does not define,
// or nil. Gateways report their errors in any shape.
func gatewayError(event gjson.Result) error {
	if event.IsArray() {
		event = event.Get("0")
	}
	kind := event.Get("type").Str
	isError := kind == "error" || isSet(event.Get("error")) || isSet(event.Get("errors"))
	if !isError && kind == "" {
		isError = isSet(event.Get("message")) || isSet(event.Get("detail")) || isSet(event.Get("msg"))
	}
	if isError {
		return providerError(0, 0, event.Raw)
	}
	return nil
}

// grow counts bytes towards the limit on a reply's size.
func (s *stream) grow(bytes int) error {
	s.size += bytes
	if s.size > maxContent {
		return permanent(FailureOutputLimit, "The model's reply is longer than %d MiB", maxContent>>20)
	}
	return nil
}

// admitBlock fails if a reply that already has this many blocks may not have another.
func (s *stream) admitBlock(blocks int) error {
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

// write sends the next delta of p, unless it is empty.
func (s *stream) write(p *part, text string, native json.RawMessage) error {
	text = validText(text)
	if err := s.grow(len(text) + len(native)); err != nil {
		return err
	}
	if text == "" && native == nil {
		return nil
	}
	if !p.begun {
		count := &s.textParts
		if p.kind == session.ReasoningPart {
			count = &s.reasoningParts
		}
		p.ordinal = *count
		p.begun = true
		*count++
	}
	s.onDelta(Delta{Kind: p.kind, Ordinal: p.ordinal, Text: text, Native: native})
	return nil
}

func (s *stream) reply(calls []session.Call, usage session.Usage) Reply {
	usage.Cost = cmp.Or(s.billed, usage.Cost)
	r := Reply{Calls: calls, Finish: finishOf(s.finish), RawFinish: clip(s.finish, maxLabel), Usage: usage}
	if len(calls) > 0 && (r.Finish == session.FinishStop || r.Finish == session.FinishUnknown) {
		r.Finish = session.FinishToolCalls
	}
	return r
}

// finishOf knows every format's reasons, since gateways pass them through.
func finishOf(reason string) session.Finish {
	switch strings.ToLower(reason) {
	case "length", "max_tokens", "model_length", "max_output_tokens", "model_context_window_exceeded", "incomplete",
		"continuation":
		return session.FinishLength
	case "content_filter", "safety", "refusal", "content_filtered", "guardrail_intervened",
		"recitation", "blocklist", "prohibited_content", "spii", "model_armor", "language",
		"image_safety", "image_prohibited_content", "image_recitation", "escalation", "pup_limited_disabled":
		return session.FinishContentFilter
	case "stop", "eos", "end_turn", "stop_sequence", "completed", "tool_calls", "tool_use", "function_call":
		return session.FinishStop
	}
	return session.FinishUnknown
}
