package scripted

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"
)

// A Script returns the reply to one model call. It may be called from many
// goroutines at once.
type Script func(*Request) Reply

// InOrder returns a script that gives one reply to each model call, in order,
// whichever session makes the call. A call after the last reply gets an error,
// which fails its turn.
func InOrder(replies ...Reply) Script {
	var calls atomic.Int64
	return func(*Request) Reply {
		n := int(calls.Add(1))
		if n > len(replies) {
			message := fmt.Sprintf("the script has no reply for model call %d", n)
			return Reply{Status: http.StatusBadRequest, Body: errorBody(message)}
		}
		return replies[n-1]
	}
}

// Reply is a model's answer. [Say] and [Run] make the common ones.
type Reply struct {
	// Reasoning, Text and Calls are sent in this order. Each element is streamed
	// as one piece, and counts as one token.
	Reasoning []string
	Text      []string
	Calls     []Call
	// Redacted starts the reply with reasoning whose text the provider withholds.
	// Chat Completions has no such thing, and ignores it.
	Redacted bool

	// Pace is the delay between pieces.
	Pace time.Duration
	// Hold keeps the reply open after its last piece, until the channel delivers a
	// value or is closed, or the host hangs up. Use it to test an interrupt.
	Hold <-chan struct{}
	// Cut breaks the stream off before its end, as a lost connection does.
	Cut bool
	// OutputLimit ends the reply as if it had reached the model's output limit.
	OutputLimit bool

	// Status, if set, makes the reply a plain HTTP response with this status,
	// Header and Body. Use it to test a provider's errors, such as 429.
	Status int
	Header http.Header
	Body   string
}

// Call is a model's call of a tool. [Use] makes one.
type Call struct {
	// ID may be empty in a [Reply]. The server then makes one up.
	ID   string
	Tool string
	// Arguments is a JSON object.
	Arguments string
}

// Say returns a reply that is only text, and so ends the turn.
func Say(text string) Reply { return Reply{Text: []string{text}} }

// Run returns a reply that calls tools. The next [Request] has their results.
func Run(calls ...Call) Reply { return Reply{Calls: calls} }

// Use returns a call of a tool. It encodes args as JSON, and panics if that
// fails. Nil means no arguments. To send broken arguments, fill in a [Call].
func Use(tool string, args any) Call {
	if args == nil {
		return Call{Tool: tool, Arguments: "{}"}
	}
	text, err := json.Marshal(args)
	if err != nil {
		panic(fmt.Sprintf("scripted: arguments of %s: %v", tool, err))
	}
	return Call{Tool: tool, Arguments: string(text)}
}
