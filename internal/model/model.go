// Package model asks language models for streamed replies.
//
// It guarantees that the history it sends is well formed and only ever grows
// at its end, that a reply is either whole or an error, and that no error
// holds the API key. Callers own retries: Stream makes one attempt, and says
// whether another is worth making.
//
// A Client, an Endpoint and a Prompt may be shared by any number of
// goroutines, and must not change once used. A Conversation serves one
// goroutine at a time.
package model

import (
	"encoding/json"
	"sync"
	"time"

	"github.com/troupe/troupe/actors/session"
)

// Endpoint is one model at one provider.
type Endpoint struct {
	Ref session.ModelRef
	// Name is the model's id on the wire.
	Name    string
	BaseURL string
	APIKey  string
	// Headers are sent with every request, and win over the client's own.
	Headers map[string]string
	// Body holds extra top-level request fields. They win over the client's
	// own, except for model, messages, tools and stream.
	Body map[string]json.RawMessage

	// MaxOutput is sent, unless it is zero, under MaxTokensField, which
	// defaults to max_completion_tokens.
	MaxOutput      int
	MaxTokensField string
	// ReasoningField overrides the field that reasoning is sent back under.
	ReasoningField string
	// NoStreamUsage leaves out stream_options, which some servers refuse.
	NoStreamUsage bool
	Price         Price

	// HeaderTimeout bounds the wait for the response's headers, IdleTimeout
	// each wait for progress after them, and Timeout the whole attempt. Zero
	// means no bound.
	HeaderTimeout time.Duration
	IdleTimeout   time.Duration
	Timeout       time.Duration
	// MaxLine bounds one event of a stream, in bytes. Zero means 16 MiB.
	MaxLine int
}

// Price is in US dollars per million tokens.
type Price struct{ Input, Output, CacheRead, CacheWrite float64 }

func (p Price) of(u session.Usage) float64 {
	return (p.Input*float64(u.Input) + p.Output*float64(u.Output+u.Reasoning) +
		p.CacheRead*float64(u.CacheRead) + p.CacheWrite*float64(u.CacheWrite)) / 1e6
}

// Tool describes a tool to a model. Parameters is a JSON Schema.
type Tool struct {
	Name        string
	Description string
	Parameters  json.RawMessage
}

// Prompt is what a request holds besides the history. It keeps its own
// encoding, so reuse it, and do not copy it.
type Prompt struct {
	System string
	Tools  []Tool

	chat struct {
		once          sync.Once
		system, tools []byte
		err           error
	}
}

// Delta is the next piece of a text or reasoning part.
type Delta struct {
	Kind session.PartKind
	// Ordinal tells apart the parts of one kind within a reply.
	Ordinal int
	// Field is the provider's name for reasoning.
	Field string
	// Text is valid UTF-8 and never empty.
	Text string
}

// Reply is what remains to be said of a reply after its deltas.
type Reply struct {
	// Calls have ids that are unique and not empty.
	Calls []session.Call
	// Finish is FinishToolCalls when a model stops in order to make calls,
	// whatever the provider says in RawFinish.
	Finish    session.Finish
	RawFinish string
	Usage     session.Usage
}

// Error is a failed attempt.
type Error struct {
	Failure session.Failure
	// Passing says that the same request may succeed later.
	Passing bool
}

func (e *Error) Error() string { return e.Failure.Message }
