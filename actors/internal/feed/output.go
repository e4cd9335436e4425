package feed

import (
	"encoding/json"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/secret"
)

const (
	// OutputInterval is the least time between two events of a command, and before its first.
	// Most commands end sooner, and cause no event at all.
	OutputInterval = 200 * time.Millisecond
	// MaxOutputBytes is how much of a command's latest output is kept, and so bounds an event.
	MaxOutputBytes = 32 << 10
	// maxOutputsPerInterval bounds the events of all the commands of a node. When more
	// commands than that are printing, each waits longer.
	maxOutputsPerInterval = 16
	// maxCommandBytes bounds the command line that is shown with the output.
	maxCommandBytes = 4 << 10
)

// Outputs paces the live output of a node's commands.
type Outputs struct {
	Clock clock.Clock

	// waiting counts the outputs whose timer is set.
	waiting atomic.Int64
}

// Output is the latest that one command has printed. The runner writes it and the
// coordinator reads it, as with a [Draft]. A write never waits for a listener.
type Output struct {
	// Ticket names the call that runs the command.
	Ticket  lifecycle.Ticket
	session string
	outputs *Outputs
	secrets *secret.List
	notify  func()

	mu      sync.Mutex
	command string
	started session.Millis
	// tail is the end of the text, which has size bytes in all. Take has come as far as taken.
	tail        []byte
	size, taken int64
	// held may be the start of a secret, so it waits for the next write.
	held string
	// stopTimer is set from a write until the Take that follows it.
	stopTimer func() bool
	announced bool
}

// New returns an empty output. It calls notify, which must not block, when [Output.Take] is due.
func (s *Outputs) New(id string, ticket lifecycle.Ticket, secrets *secret.List, notify func()) *Output {
	return &Output{Ticket: ticket, session: id, outputs: s, secrets: secrets, notify: notify}
}

// Begin names the command, before anything is added.
func (o *Output) Begin(command string) {
	command = o.secrets.Redact(command)
	if len(command) > maxCommandBytes {
		command = strings.ToValidUTF8(command[:maxCommandBytes], "") + "…"
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.command = command
	o.started = session.Millis(o.outputs.Clock.Now().UnixMilli())
}

// Add appends text, which must be valid UTF-8.
func (o *Output) Add(text string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	text, o.held = o.secrets.RedactPiece(o.held + text)
	if text == "" {
		return
	}
	o.size += int64(len(text))
	o.tail = append(o.tail, text[max(0, len(text)-MaxOutputBytes):]...)
	if len(o.tail) > 2*MaxOutputBytes {
		o.tail = append(o.tail[:0], o.tail[len(o.tail)-MaxOutputBytes:]...)
	}
	if o.stopTimer == nil {
		waiting := time.Duration(o.outputs.waiting.Add(1))
		delay := max(OutputInterval, OutputInterval*waiting/maxOutputsPerInterval)
		o.stopTimer = o.outputs.Clock.AfterFunc(delay, func() {
			o.outputs.waiting.Add(-1)
			o.notify()
		})
	}
}

// Skip counts bytes that the command has printed, and that are lost.
func (o *Output) Skip(bytes int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.size += int64(len(o.held)) + bytes
	o.tail = o.tail[:0]
	o.held = ""
}

// End says that the command has ended. What has not been taken is left to its result.
func (o *Output) End() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.stopTimer != nil && o.stopTimer() {
		o.outputs.waiting.Add(-1)
	}
}

// Take returns the event with the text since the last one, or as much of its end as is kept.
func (o *Output) Take() session.Output {
	o.mu.Lock()
	defer o.mu.Unlock()
	next := o.since(o.taken)
	if o.announced {
		next.Command = ""
		next.Started = 0
	}
	o.announced = true
	o.taken = o.size
	o.stopTimer = nil
	return next
}

// Last returns the event that follows all others, and false if there were none.
// metadata is that of the call's result.
func (o *Output) Last(metadata json.RawMessage) (session.Output, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return session.Output{
		Session:  o.session,
		Message:  o.Ticket.Message,
		Call:     o.Ticket.Call,
		Ended:    true,
		Metadata: metadata,
	}, o.announced
}

// Latest returns all that is kept, for an [op.View]. It is nil until the first Take, so
// whoever reads of a command is also told of its end. A nil output has none.
func (o *Output) Latest() *session.Output {
	if o == nil {
		return nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.announced {
		return nil
	}
	return new(o.since(0))
}

func (o *Output) since(offset int64) session.Output {
	text := o.tail[len(o.tail)-int(min(o.size-offset, int64(len(o.tail)), MaxOutputBytes)):]
	for len(text) > 0 && !utf8.RuneStart(text[0]) {
		text = text[1:]
	}
	return session.Output{
		Session: o.session,
		Message: o.Ticket.Message,
		Call:    o.Ticket.Call,
		Text:    string(text),
		Offset:  o.size - int64(len(text)),
		Command: o.command,
		Started: o.started,
	}
}
