package scripted

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// A protocol reads requests into the one form that a Script sees, and writes
// its replies.
type protocol struct {
	suffix           string
	parse            func(*http.Request, []byte) (*Request, error)
	stream, complete func(context.Context, http.ResponseWriter, *Request, Reply)
}

var protocols = []protocol{
	{"/chat/completions", parseRequest, stream, complete},
	{"/messages", parseMessages, streamMessage, completeMessage},
	{"/responses", parseResponses, streamResponse, completeResponse},
	{":streamGenerateContent", parseGemini, streamGemini, completeGemini},
	{":generateContent", parseGemini, streamGemini, completeGemini},
	{":streamRawPredict", parseRawPredict, streamMessage, completeMessage},
	{"/converse-stream", parseConverse, streamConverse, nil},
}

func protocolAt(path string) *protocol {
	for i := range protocols {
		if strings.HasSuffix(path, protocols[i].suffix) {
			return &protocols[i]
		}
	}
	return nil
}

// parseHead reads the fields that Messages and Responses have in common. model is the
// one that the path names, if any.
func parseHead(header http.Header, body []byte, model string) (*Request, gjson.Result, error) {
	if !gjson.ValidBytes(body) {
		return nil, gjson.Result{}, errors.New("the body is not JSON")
	}
	root := gjson.ParseBytes(body)
	r := &Request{Header: header, Body: body, stream: root.Get("stream").Bool()}
	r.Model = cmp.Or(model, root.Get("model").Str)
	for _, tool := range root.Get("tools").Array() {
		r.Tools = append(r.Tools, tool.Get("name").Str)
	}
	if r.Model == "" {
		return nil, root, errors.New("model is required")
	}
	return r, root, nil
}

// sign returns a signature of reasoning that the server can check later without storing it.
func sign(model, reasoning string) string {
	sum := sha256.Sum256([]byte(model + "\x00" + reasoning))
	return base64.StdEncoding.EncodeToString(sum[:])
}

func newID(prefix string) string { return prefix + rand.Text() }

func joinLines(a, b string) string {
	if a == "" {
		return b
	}
	return a + "\n" + b
}

// typedEvents writes events that carry their type both as a field and in their data.
type typedEvents struct {
	chunker
	numbered bool
	count    int
}

func newTypedEvents(ctx context.Context, w http.ResponseWriter, reply Reply) *typedEvents {
	w.Header().Set("Content-Type", "text/event-stream")
	return &typedEvents{chunker: chunker{ctx: ctx, w: w, pace: reply.Pace}}
}

// send writes an event. members is a format for its other JSON members, each with a leading comma.
func (t *typedEvents) send(kind, members string, args ...any) {
	if t.numbered {
		members += fmt.Sprintf(`,"sequence_number":%d`, t.count)
		t.count++
	}
	fmt.Fprintf(t.w, "event: %s\ndata: {\"type\":%[1]q%s}\n\n", kind, fmt.Sprintf(members, args...))
}

// pause waits for the reply's pace. Call it before each delta.
func (t *typedEvents) pause() {
	if t.pace > 0 && t.sent > 0 {
		flushAndWait(&t.chunker, time.After(t.pace))
	}
	t.sent++
}

// hold waits for reply.Hold, if there is one.
func (t *typedEvents) hold(reply Reply) {
	if reply.Hold != nil {
		flushAndWait(&t.chunker, reply.Hold)
	}
}

// shouldFinish reports whether the reply gets its closing events.
func (t *typedEvents) shouldFinish(reply Reply) bool {
	return !reply.Cut && t.ctx.Err() == nil
}

// sendWhole answers a request that did not ask for a stream.
func sendWhole(ctx context.Context, w http.ResponseWriter, reply Reply, body string) {
	if !awaitRelease(ctx, reply) {
		return
	}
	if reply.Cut {
		body = body[:len(body)/2]
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprint(w, body)
}

// tokens counts each delta as one token.
func tokens(req *Request, reply Reply) (in, out int) {
	return len(req.Body) / bytesPerToken, len(reply.Reasoning) + len(reply.Text) + len(reply.Calls)
}
