package provider

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/base/await"
)

// Call is one step of a turn, in which the model calls a tool.
type Call struct {
	Tool, Arguments string
	// Want is text that the result must hold. It must need no escapes in JSON.
	Want string
}

// Script is the model's part in one turn: a step for each call, then an answer.
type Script struct {
	Calls []Call
	// Deltas are the pieces of the answer.
	Deltas []string
	// If Until is set, the answer repeats its deltas, one every Pace, until Until is closed.
	Until <-chan struct{}
	Pace  time.Duration
	// Length keeps the request open for so long, before an answer without Until.
	Length time.Duration

	// mark identifies the script in a prompt. earlier is the number of prompts before that one.
	mark    string
	earlier int

	mu    sync.Mutex
	asked []time.Time
	said  strings.Builder
}

// Asked returns when each request for s arrived.
func (s *Script) Asked() []time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.asked
}

// Said returns the text that was sent in reply to the latest request.
func (s *Script) Said() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.said.String()
}

const (
	chunkHead = `data: {"id":"chatcmpl-bench","object":"chat.completion.chunk","created":1,"model":"` + Model + `","choices":`
	deltaHead = chunkHead + `[{"index":0,"delta":`
	deltaTail = `,"finish_reason":null}]}` + "\n\n"
	usage     = chunkHead + `[],"usage":{"prompt_tokens":100,"completion_tokens":10,"total_tokens":110}}` + "\n\n"
	// usualChunk is room for the event of a short delta.
	usualChunk = 200
)

// play writes the reply for one step. It ignores write errors: a client that has left also ends ctx.
func (s *Script) play(ctx context.Context, w http.ResponseWriter, step int) {
	s.mu.Lock()
	s.asked = append(s.asked, time.Now())
	s.said.Reset()
	s.mu.Unlock()

	w.Header().Set("Content-Type", "text/event-stream")
	out := make([]byte, 0, 512)
	out = append(out, deltaHead+`{"role":"assistant","content":""}`+deltaTail...)
	finish := "stop"
	switch {
	case step < len(s.Calls):
		finish = "tool_calls"
		call := s.Calls[step]
		id := strings.Trim(s.mark[len(markPrefix):], ".")
		out = fmt.Appendf(out, deltaHead+`{"tool_calls":[{"index":0,"id":"call_%s_%d","type":"function",`+
			`"function":{"name":%s,"arguments":%s}}]}`+deltaTail, id, step, quote(call.Tool), quote(call.Arguments))
	case s.Until == nil:
		if s.Length > 0 && !await.Sleep(ctx, s.Length) {
			return
		}
		out = slices.Grow(out, (len(s.Deltas)+2)*usualChunk)
		for _, delta := range s.Deltas {
			out = s.say(out, delta)
		}
	default:
		_, _ = w.Write(out)
		out = out[:0]
		released := s.repeat(ctx, w)
		if !released {
			return
		}
	}
	_, _ = w.Write(append(out, deltaHead+`{},"finish_reason":"`+finish+`"}]}`+"\n\n"+usage+"data: [DONE]\n\n"...))
}

// repeat streams deltas until s.Until is closed. It reports false if the client left first.
func (s *Script) repeat(ctx context.Context, w http.ResponseWriter) bool {
	tick := time.NewTicker(s.Pace)
	defer tick.Stop()
	var out []byte
	for i := 0; ; i++ {
		out = s.say(out[:0], s.Deltas[i%len(s.Deltas)])
		_, _ = w.Write(out)
		_ = http.NewResponseController(w).Flush()
		select {
		case <-tick.C:
		case <-s.Until:
			return true
		case <-ctx.Done():
			return false
		}
	}
}

func (s *Script) say(out []byte, delta string) []byte {
	s.mu.Lock()
	s.said.WriteString(delta)
	s.mu.Unlock()
	out = append(out, deltaHead+`{"content":`...)
	return append(gjson.AppendJSONString(out, delta), "}"+deltaTail...)
}

func quote(s string) []byte { return gjson.AppendJSONString(nil, s) }
