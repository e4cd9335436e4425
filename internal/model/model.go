// Package model asks language models for streamed replies.
//
// It guarantees that:
//   - the history that it sends is well formed for the endpoint, whichever models wrote it;
//   - the history only grows at its end, so that providers' caches hit, unless the provider
//     refuses its own signed reasoning or there are more images and PDFs than a request holds;
//   - a reply is either whole or an error;
//   - no error holds a key or a token.
//
// It knows protocols and [Quirks], and never asks who a provider is. Package providers knows that.
//
// Callers own retries: [Conversation.Stream] makes one attempt, and says whether another is
// worth making. Within an attempt it repeats only a request that was refused before any
// output, and only with the cause removed: once for each thing that a request can do without,
// and each of those once more with a renewed token.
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

// Protocol is a wire format.
type Protocol uint8

// The protocols that an endpoint may speak.
const (
	Chat      Protocol = iota // OpenAI's chat completions
	Messages                  // Anthropic's Messages
	Responses                 // OpenAI's Responses
	Converse                  // Amazon Bedrock's ConverseStream
	Gemini                    // Google's generateContent

	protocols = iota
)

// Endpoint is one model at one provider.
type Endpoint struct {
	Ref      session.ModelRef
	Protocol Protocol
	// Guessed says that nobody has told which of OpenAI's protocols the server has.
	Guessed bool
	// Name is the model's id on the wire.
	Name string
	// InferenceProfile replaces Name if Bedrock says that it serves the model only through one.
	InferenceProfile string
	BaseURL          string
	APIKey           string
	// KeySource names the variable or the setting that APIKey came from.
	KeySource string
	// Account is the id of the user whose own key APIKey is, or "" for the host's account.
	Account string
	// Credentials, if set, authorize each request once it is finished.
	Credentials Credentials
	// Headers are sent with every request, and win over the client's own.
	Headers map[string]string
	// Withholds, if set, reports whether a header of a [Prompt] must not be sent with this account.
	Withholds func(header string) bool
	// Body holds extra top-level request fields. They win over the client's
	// own, except for the model, the prompt, the history and stream.
	Body map[string]json.RawMessage

	// Context bounds a request and its reply together, and MaxInput the request
	// alone, in tokens. Zero means unknown.
	Context, MaxInput int
	// MaxOutput is sent unless it is zero. Chat sends it under MaxTokensField,
	// which defaults to max_completion_tokens.
	MaxOutput      int
	MaxTokensField string
	// ReasoningField overrides the field that reasoning is sent back under.
	ReasoningField string
	// NoStreamUsage leaves out stream_options, which some servers refuse.
	NoStreamUsage bool
	// NoImages and NoPDFs turn such attachments into notes. NoReasoning says that
	// the model has none to ask for.
	NoImages, NoPDFs, NoReasoning bool

	// Quirks is how the provider or the model differs from others of its protocol.
	Quirks Quirks

	// Priced says that Price is known. A zero Price then means that the model is free.
	Priced bool
	Price  Price
	// Tiers replace Price for long requests.
	Tiers []Tier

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

// Tier is the price of a request with more than Above tokens of input.
type Tier struct {
	Above int
	Price
}

// Tool describes a tool to a model. Parameters is a JSON Schema, which is sent as
// package schema repairs it.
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
	// NoCalls declares the tools, which keeps the provider's cache, but forbids
	// calls to them.
	NoCalls bool
	// Headers and Body override the endpoint's, key by key.
	Headers     map[string]string
	Body        map[string]json.RawMessage
	Interceptor *Interceptor

	encoded sync.Map // of *encodedPrompt, by encoding
}

// Delta is the next piece of a text or reasoning part.
type Delta struct {
	Kind session.PartKind
	// Ordinal tells apart the parts of one kind within a reply.
	Ordinal int
	// Field is the provider's name for reasoning.
	Field string
	// Text is valid UTF-8, and empty only if Native is set.
	Text string
	// Native, if set, replaces the part's. It comes before the next part begins.
	Native json.RawMessage
}

// Reply is the part of a model's reply that is not sent as deltas.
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
	// Retryable says that the same request may succeed later.
	Retryable bool
}

func (e *Error) Error() string { return e.Failure.Message }
