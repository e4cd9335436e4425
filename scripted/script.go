// Package scripted is a model provider whose replies come from a Go
// function. It stands in for a model in the demo, the benchmarks and the tests.
//
// Like a real provider it answers 400 to a malformed history, which a Script
// therefore never sees. A Script is called from many goroutines at once.
package scripted

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

// Script decides the reply to a request.
type Script func(*Request) Reply

// Call is a request to run a tool. In a Reply, an empty ID is minted.
type Call struct{ ID, Tool, Arguments string }

// Reply is a model's answer: its reasoning, then its text, then its calls.
type Reply struct {
	// Each element of Reasoning and Text is one delta.
	Reasoning []string
	Text      []string
	Calls     []Call
	// Redacted begins the reply with reasoning that has no text. Chat
	// completions have none.
	Redacted bool

	// Pace is the pause between deltas.
	Pace time.Duration
	// Hold keeps the reply open after its deltas, until a receive from it
	// succeeds or the client leaves.
	Hold <-chan struct{}
	// Cut ends the stream with no finish reason.
	Cut bool

	// A Status other than zero is sent instead, with Header and Body.
	Status int
	Header http.Header
	Body   string
}

// Say returns a reply that is one delta of text.
func Say(text string) Reply { return Reply{Text: []string{text}} }

// Run returns a reply that makes calls.
func Run(calls ...Call) Reply { return Reply{Calls: calls} }

// Use returns a call of tool with args as JSON. It panics if args has no JSON
// form. For arguments that are broken on purpose, write a Call.
func Use(tool string, args any) Call {
	text, err := json.Marshal(args)
	if err != nil {
		panic(fmt.Sprintf("scripted: arguments of %s: %v", tool, err))
	}
	return Call{Tool: tool, Arguments: string(text)}
}
