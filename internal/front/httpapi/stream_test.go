package httpapi

import (
	"bufio"
	"bytes"
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

// stall opens a stream, and reads no more than its first byte.
func (r *rig) stall(path string) {
	r.Helper()
	conn := r.dial("GET " + path)
	must(r.T, conn.(*net.TCPConn).SetReadBuffer(4096))
	_, err := conn.Read(make([]byte, 1))
	must(r.T, err)
}

// admitLarge causes one event that is larger than a socket's buffer.
func (r *rig) admitLarge(id string) {
	r.Helper()
	r.call(200, "POST /api/session/"+id+"/prompt", `{"resume":false,"text":"`+strings.Repeat("x", 2*socketBytes)+`"}`)
}

func TestSubscriberThatNeverReadsIsDropped(t *testing.T) {
	r := newRig(t, `"subscriber_bytes": "64KiB"`, func(s *Server) { s.timeouts.write, s.timeouts.lastWrite = time.Hour, 0 })
	id, healthy := r.create("{}"), r.subscribe("")
	r.stall("/api/event")
	for range 12 { // more than a socket's buffers hold
		r.admitLarge(id)
		healthy.until(protocol.EventEnqueued)
	}
	r.awaitReturn("/api/event")
	equal(t, "warnings", r.logs.FilterMessage("disconnected a subscriber").Len(), 1)
	r.call(204, "DELETE /api/session/"+id, "")
	healthy.until(protocol.EventDeleted)
}

func TestReplyThatIsNeverReadTimesOut(t *testing.T) {
	r := newRig(t, "", func(s *Server) { s.timeouts.write = 200 * time.Millisecond })
	id := r.create("{}")
	for range 8 {
		_, err := r.host.Prompt(t.Context(), id, session.Prompt{Text: strings.Repeat("x", 2*socketBytes), AdmitOnly: true})
		must(t, err)
	}
	for _, path := range []string{logPath(id), "/api/session/" + id + "/inbox"} {
		r.dial("GET " + path + "?follow=true")
		r.awaitReturn(path)
	}
}

func TestFeedBacklog(t *testing.T) {
	const limit = 100_000
	watches := 0
	f := newFeed(func(string, func([]session.Event)) func() { watches++; return func() { watches-- } }, nil, limit)
	dropped := false
	stalled := f.subscribe(everybody, nil, func() { dropped = true })
	reader := f.subscribe(everybody, nil, func() { t.Error("the reader was dropped") })
	equal(t, "watches", watches, 1)

	var read bytes.Buffer
	catchUp := func() {
		for reader.drain(func(b []byte) { read.Write(b) }) == nil {
		}
	}
	publish := func(size int) {
		f.publish([]session.Event{{Data: session.Delta{Text: strings.Repeat("x", size)}}})
	}
	published := 0
	for ; read.Len() <= limit; published++ {
		equal(t, "dropped within the limit", dropped, false)
		publish(100)
		catchUp()
	}
	equal(t, "dropped past the limit", dropped, true)
	stalled.drain(func([]byte) { t.Error("a dropped subscriber got more events") })

	for _, size := range []int{1, 10 * limit, 1} {
		publish(size)
		published++
	}
	catchUp()
	equal(t, "frames read", strings.Count(read.String(), "\n\n"), published)
	stalled.leave()
	reader.leave()
	equal(t, "watches", watches, 0)
}

func TestHeartbeats(t *testing.T) {
	r := newRig(t, "", func(s *Server) { s.timeouts.heartbeat = time.Millisecond })
	for _, path := range []string{"/api/event", logPath(r.create("{}")) + "?follow=true"} {
		lines := bufio.NewReader(r.dial("GET " + path))
		for beats := 0; beats < 3; {
			line, err := lines.ReadString('\n')
			must(t, err)
			beats += strings.Count(line, ": heartbeat\n")
		}
	}
}

func TestHandlersReturnWhenTheClientLeaves(t *testing.T) {
	r := newRig(t, "")
	id := r.create("{}")
	r.prompt(id, "hold")
	for _, line := range []string{"GET /api/event", "GET " + logPath(id), "POST /api/experimental/session/" + id + "/wait"} {
		conn := r.dial(line+"?follow=true", "Content-Length: 2")
		_, err := conn.Write([]byte("{}"))
		must(t, err)
		conn.Close()
		r.awaitReturn(strings.Fields(line)[1])
	}
}

func TestClosingEndsStreams(t *testing.T) {
	r := newRig(t, "", func(s *Server) { s.timeouts.write = time.Hour })
	id := r.create("{}")
	r.stall("/api/event")
	for range 8 {
		r.admitLarge(id)
	}
	events, log := r.subscribe(""), r.listen(logPath(r.create("{}"))+"?follow=true")
	r.call(200, "GET /readyz", "", "Authorization", "")
	must(t, r.closeHost(context.Background()))
	events.until("")
	log.until("")
	r.awaitReturn("/api/event")
	r.awaitReturn("/api/event")

	r.call(200, "GET /healthz", "", "Authorization", "")
	for _, line := range []string{"GET /readyz", "GET /api/event", "POST /api/session", "POST /api/session/" + id + "/prompt"} {
		r.refused(503, protocol.TagUnavailable, "shutting down", line, `{"text":"x"}`)
	}
}
