package httpapi

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/front/protocol"
)

// With tightBudget, one body of largeBody bytes takes all the room for large ones.
const (
	tightBudget = `"in_flight_bytes": "8MiB"`
	largeBody   = 3 << 20
)

func promptWith(text, file string) string {
	uri := "data:text/plain;base64," + base64.StdEncoding.EncodeToString([]byte(file))
	return string(appendJSON(nil, object{"text": text, "files": []object{{"uri": uri}}}))
}

func (r *rig) awaitHeld(holds func(bytes int64) bool) {
	r.Helper()
	for deadline := time.Now().Add(hang); !holds(r.server.inFlight.Held()); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("%d bytes are in flight", r.server.inFlight.Held())
		}
	}
}

// stallBody sends all but the end of a large body.
func (r *rig) stallBody(line string) net.Conn {
	r.Helper()
	conn := r.dial(line, fmt.Sprint("Content-Length: ", largeBody))
	_, err := conn.Write(make([]byte, largeBody-1))
	must(r.T, err)
	return conn
}

func TestPastTheBudgetALargeBodyIsRefusedAndSmallOnesPass(t *testing.T) {
	r := newRig(t, tightBudget)
	id := r.create("{}")
	line := "POST /api/session/" + id + "/prompt"
	all, err := r.server.inFlight.Claim(t.Context(), inflight.Body, largeBody)
	must(t, err)
	// This client reads nothing until it has sent its whole body.
	conn := r.dial(line, fmt.Sprint("Content-Length: ", 10*largeBody))
	r.call(200, line, promptWith("small", strings.Repeat("x", 100<<10)))
	chunked := r.open(line, io.MultiReader(strings.NewReader(promptWith("small", strings.Repeat("y", 100<<10)))))
	chunked.Body.Close()
	equal(t, "a small body of unknown length", chunked.StatusCode, 200)
	r.call(200, "POST /api/session/"+id+"/interrupt", "")
	_, err = conn.Write(make([]byte, 10*largeBody))
	must(t, err)
	equal(t, "status", r.statusOf(conn), 429)

	all.Release()
	r.call(200, line, promptWith("large", strings.Repeat("x", largeBody)))
	r.awaitHeld(func(bytes int64) bool { return bytes == 0 })
}

func TestAStalledBodyMakesWay(t *testing.T) {
	r := newRig(t, tightBudget)
	line := "POST /api/session/" + r.create("{}") + "/prompt"
	stalled := r.stallBody(line)
	r.awaitHeld(func(bytes int64) bool { return bytes > 0 })
	r.call(200, line, promptWith("large", strings.Repeat("x", largeBody)))
	equal(t, "status", r.statusOf(stalled), 429)
}

func TestAStalledReaderMakesWay(t *testing.T) {
	r := newRig(t, tightBudget)
	id := r.create("{}")
	for range 12 {
		r.call(200, "POST /api/session/"+id+"/prompt", `{"resume": false, "text": "`+strings.Repeat("x", 1<<20)+`"}`)
	}
	r.awaitHeld(func(bytes int64) bool { return bytes == 0 })
	path := "/api/session/" + id + "/inbox"
	r.dial("GET " + path)
	r.awaitHeld(func(bytes int64) bool { return bytes > 0 })
	equal(t, "items", len(get[[]protocol.InboxItem](r, path)), 12)
	r.awaitHeld(func(bytes int64) bool { return bytes == 0 })
}

func TestOnlyOneLargeReplyIsPutTogetherAtATime(t *testing.T) {
	r := newRig(t, "")
	id := r.create("{}")
	text := strings.Repeat("x", inflight.SmallBytes/2)
	for range 3 {
		r.call(200, "POST /api/session/"+id+"/prompt", `{"resume": false, "text": "`+text+`"}`)
	}
	long := r.create("{}")
	for range 3 {
		r.turn(long, text)
	}
	ctx, other := r.server.inFlight.Draft(t.Context())
	must(t, inflight.Grow(ctx, inflight.SmallBytes+1))
	paths := []string{id + "/inbox", long + "/message"}
	var waiting []net.Conn
	for _, path := range paths {
		waiting = append(waiting, r.dial("GET /api/session/"+path))
	}
	r.call(200, "GET /api/session/"+long+"/message?limit=1", "")
	r.export(long, "")
	for i, conn := range waiting {
		equal(t, paths[i], r.statusOf(conn), 429)
	}
	other.Done()
	for _, path := range paths {
		r.call(200, "GET /api/session/"+path, "")
	}
}

func TestEveryRouteShowsALargePromptWhole(t *testing.T) {
	r := newRig(t, "")
	id := r.create("{}")
	text, file := strings.Repeat("é\"<\n", 300_000), strings.Repeat("a line\n", 20_000)
	wantWhole := func(what, json, path string) {
		t.Helper()
		got := gjson.Get(json, path)
		if got.Get("text").Str != text || got.Get("files.0.data").Str != base64.StdEncoding.EncodeToString([]byte(file)) {
			t.Errorf("%s lacks a part of the prompt: %.300s", what, json)
		}
	}
	live := r.subscribe("")
	reply := r.call(200, "POST /api/session/"+id+"/prompt", promptWith(text, file)).text
	r.wait(id)
	item := gjson.Get(reply, "data.id").Str
	wantWhole("the reply", reply, "data.payload")
	wantWhole("the live event", live.last(protocol.EventEnqueued).Text, "data.item.payload")
	wantWhole("the log", r.listen("/api/experimental/session/"+id+"/log").last(protocol.EventEnqueued).Text, "data.item.payload")
	wantWhole("the journal", r.listen("/api/troupe/session/" + id + "/log").until("")[1].Text, "data.input")
	wantWhole("the item", r.call(200, "GET /api/troupe/session/"+id+"/inbox/"+item, "").text, "data.input")
	wantWhole("the message", r.call(200, "GET /api/session/"+id+"/message/"+item, "").text, "data")
	wantWhole("the export", r.export(id, "").Raw, "messages.0")
}

func TestAnExportOfAnySizeIsImported(t *testing.T) {
	r := newRig(t, `"request_bytes": "2MiB", `+tightBudget)
	id := r.create("{}")
	for i := range 5 {
		r.call(200, "POST /api/session/"+id+"/prompt", promptWith("hi", strings.Repeat(fmt.Sprint(i), 1<<20)))
		r.wait(id)
	}
	file := r.export(id, "")
	for name, body := range map[string]io.Reader{
		"with its length": strings.NewReader(file.Raw),
		"in chunks":       io.MultiReader(strings.NewReader(file.Raw)),
	} {
		r.call(204, "DELETE /api/session/"+id, "")
		r.refused(400, protocol.TagInvalidRequest, "cut short", importLine, file.Raw[:len(file.Raw)-9])
		reply := r.open(importLine, body)
		reply.Body.Close()
		equal(t, name, reply.StatusCode, 200)
		equal(t, name, r.export(id, "").Get("messages").Raw == file.Get("messages").Raw, true)
	}
}
