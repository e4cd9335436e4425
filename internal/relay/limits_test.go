package relay

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"

	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/relay/wire"
)

// eventOf returns an event of the session "s" that is exactly so long.
func eventOf(size int) string {
	const start = "{'type':'event','sessionId':'s','event':'e','data':'"
	return start + strings.Repeat("<", size-len(start)-2) + "'}"
}

func (w *world) watching(token string) (host, viewer *socket) {
	host, viewer = w.host(token, "h", "s"), w.viewer(token, "watching")
	viewer.send("{'type':'subscribe','sessionId':'s'}")
	host.take()
	viewer.take()
	return host, viewer
}

func TestInvalidFramesAreDropped(t *testing.T) {
	inWorld(t, func(w *world) {
		host, viewer := w.watching(w.ada)
		for _, frame := range []string{
			"", "null", "[]", "{", "{'type':'oversized','id':'1'}", "{'type':'event','sessionId':'s'}",
			"{'type':'event','sessionId':'s','event':'\xff'}", "{'type':'heartbeat'}", "{'type':'command','command':'interrupt'}",
			strings.Repeat("[", 100_000), eventOf(wire.MaxFrameBytes + 1),
		} {
			host.send("%s", frame)
			viewer.send("%s", frame)
			w.pass(2 * time.Second)
		}
		w.must(host.conn.Write(context.Background(), websocket.MessageBinary, []byte(quoted(eventOf(100)))))
		host.gets()
		viewer.alive()
		host.send("%s", eventOf(wire.MaxFrameBytes))
		if got := viewer.take(); len(got) != 1 || len(got[0]) != wire.MaxFrameBytes {
			t.Errorf("the largest frame came as %.100q", got)
		}

		go host.write(eventOf(maxDiscardBytes + 2))
		synctest.Wait()
		host.closedWith(websocket.StatusMessageTooBig, "")
	})
}

func TestAFloodEndsOnlyItsSender(t *testing.T) {
	inWorld(t, func(w *world) {
		host, viewer := w.watching(w.ada)
		for frame, count := range map[string]int{"{'type':'ping'}": viewerBurst, "junk": viewerBurst / invalidCost} {
			flooder := w.viewer(w.ada, "flooder")
			for range count {
				flooder.write(frame)
			}
			w.pass(time.Second)
			flooder.take()
			flooder.alive()
			for range viewerRate - 1 {
				flooder.write("{'type':'ping'}")
			}
			flooder.send("{'type':'command','id':'c','command':'interrupt'}")
			flooder.closedWith(4429, "too many frames")
		}
		flooder := w.connect(hostPath(w.ada, "flooder"))
		for range hostBurst/invalidCost + 1 {
			flooder.write("junk")
		}
		synctest.Wait()
		flooder.closedWith(4429, "too many frames")

		host.gets()
		host.send("%s", eventOf(100))
		viewer.gets("{'event':'cli.connected'}", "{'event':'cli.disconnected'}", "{'event':'e'}")
	})
}

func TestASlowViewerHoldsNobodyUp(t *testing.T) {
	inWorld(t, func(w *world) {
		host, viewer := w.watching(w.ada)
		slow, _ := w.dial(w.viewerPath(w.ada, "slow"))
		slow.send("{'type':'subscribe','sessionId':'s'}")
		hub, err := w.server.hub("ada")
		w.must(err)
		// Straight to the hub: parsing this much takes the race detector seconds.
		large := wire.Frame{SessionID: "s", Event: "e", Data: wire.JSON(strings.Repeat("x", 1<<20))}
		text := wire.JSON(large)
		for range maxQueueBytes >> 20 {
			hub.mu.Lock()
			for _, v := range hub.viewers {
				v.sendText(text)
			}
			hub.mu.Unlock()
			synctest.Wait()
			if len(viewer.take()) != 1 {
				t.Fatal("the viewer that reads was held up")
			}
		}
		host.send("%s", eventOf(100))
		viewer.gets("{'event':'e'}")
		if !strings.Contains(w.log.String(), `"reason":"too slow to keep up"`) {
			t.Errorf("the slow viewer stays:\n%s", w.log.String())
		}
	})
}

func TestConnectionsAndSubscriptionsAreLimited(t *testing.T) {
	inWorld(t, func(w *world) {
		for i := range maxHosts {
			w.host(w.ada, strconv.Itoa(i))
		}
		w.connect(hostPath(w.ada, "more")).closedWith(4429, "too many connections")
		w.host(w.ada, "0")
		for i := range maxViewers {
			w.viewer(w.ada, strconv.Itoa(i))
		}
		w.connect(w.viewerPath(w.ada, "more")).closedWith(4429, "too many connections")
		w.viewer(w.ada, "0").alive()

		viewer := w.viewer(w.bob, "v")
		for i := range maxSubscriptions + 1 {
			viewer.send("{'type':'subscribe','sessionId':'%d'}", i%maxSubscriptions)
			viewer.gets("{'event':'sessions.list'}")
		}
		viewer.send("{'type':'subscribe','sessionId':'more'}")
		viewer.closedWith(4429, "too many subscriptions")
	})
}

func TestRequestsAreLimited(t *testing.T) {
	inWorld(t, func(w *world) {
		w.register("s")
		w.call(w.ada, postTitle, strings.Repeat(" ", maxBodyBytes+1), 413, "{'success':false}")
		w.call(w.ada, "POST /api/session/s/ingest", strings.Repeat(" ", maxIngestBytes+1), 413, "{'success':false}")
		w.call(w.ada, "POST /api/session", "{'sessionId':'"+strings.Repeat("s", 129)+"'}", 400, "{'error':'Invalid body'}")

		var stalled []io.Closer
		for range maxRequests {
			body, rest := io.Pipe()
			stalled = append(stalled, rest)
			go w.try(w.ada, postTitle, body)
		}
		synctest.Wait()
		w.call(w.ada, "GET /api/user", "", 429, "{'success':false}")
		w.call(w.bob, "GET /api/user", "", 200, "{'name':'bob','organizations':[]}")
		w.pass(requestTimeout)
		w.call(w.ada, "GET /api/user", "", 200, "{}")
		for _, rest := range stalled {
			w.must(rest.Close())
		}

		w.pass(time.Minute)
		for range requestBurst / socketCost {
			s, _ := w.dial(hostPath(w.ada, "h"))
			s.drop()
		}
		w.call(w.ada, "GET /api/user", "", 429, "{}")
		w.call(w.bob, "GET /api/user", "", 200, "{}")
		w.pass(time.Second)
		w.call(w.ada, "GET /api/user", "", 200, "{}")
	})
}

func TestIngestsShareOneBudget(t *testing.T) {
	inWorld(t, func(w *world) {
		const ingest = "POST /api/session/s/ingest"
		w.register("s")
		all, err := w.server.bodies.Claim(context.Background(), inflight.Body, inFlightBytes)
		if err != nil {
			t.Fatal(err)
		}
		large := "{'data':[]}" + strings.Repeat(" ", inflight.SmallBytes)
		w.call(w.ada, ingest, large, 429, "{'success':false}")
		w.call(w.ada, ingest, "{'data':[]}", 200, "{}")
		all.Release()
		w.call(w.ada, ingest, large, 200, "{}")
	})
}

// Many clients read nothing until they have sent all of a request.
func TestARefusalReachesAClientThatIsStillSending(t *testing.T) {
	inWorld(t, func(w *world) {
		for _, refused := range []struct {
			token  string
			status int
		}{{"wrong", http.StatusUnauthorized}, {w.ada, http.StatusTooManyRequests}} {
			all, err := w.server.bodies.Claim(context.Background(), inflight.Body, inFlightBytes)
			w.must(err)
			body := strings.NewReader(strings.Repeat(" ", 2*inflight.SmallBytes))
			r, err := http.NewRequest(http.MethodPost, "http://relay/api/session/s/ingest", body)
			w.must(err)
			r.Header.Set("Authorization", "Bearer "+refused.token)
			conn := w.pipes.dial()
			w.must(conn.SetDeadline(time.Now().Add(requestTimeout)))
			w.must(r.Write(conn))
			resp, err := http.ReadResponse(bufio.NewReader(conn), r)
			w.must(err)
			if resp.StatusCode != refused.status {
				t.Errorf("got %s, want %d", resp.Status, refused.status)
			}
			w.must(resp.Body.Close())
			w.must(conn.Close())
			all.Release()
		}
	})
}
