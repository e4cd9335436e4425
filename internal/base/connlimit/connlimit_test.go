package connlimit

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/identity"
)

const (
	testLimit = 8
	timeout   = 30 * time.Second
)

// serve returns the address of a server whose /stream and /slow last until their client leaves.
// The query names the user.
func serve(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &http.Server{ReadHeaderTimeout: time.Hour, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		ctx := identity.With(r.Context(), identity.Caller{User: r.URL.RawQuery})
		err := Admit(ctx)
		if err == nil && r.URL.Path == "/stream" {
			err = Hold(ctx)
		}
		if err != nil {
			w.WriteHeader(http.StatusTooManyRequests)
		} else if r.URL.Path != "/" {
			_ = http.NewResponseController(w).Flush()
			<-ctx.Done()
		}
	})}
	Track(s)
	go func() { _ = s.Serve(Listen(l, testLimit)) }()
	t.Cleanup(func() { _ = s.Close() })
	return l.Addr().String()
}

func send(t *testing.T, address, text string) net.Conn {
	t.Helper()
	c, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	_ = c.SetDeadline(time.Now().Add(timeout))
	if _, err := io.WriteString(c, text); err != nil {
		t.Fatal(err)
	}
	return c
}

func get(t *testing.T, address, path string) (net.Conn, int) {
	t.Helper()
	c := send(t, address, "GET "+path+" HTTP/1.1\r\nHost: a\r\n\r\n")
	reply, err := http.ReadResponse(bufio.NewReader(c), nil) //nolint:bodyclose // The connection is closed.
	if err != nil {
		t.Fatal(err)
	}
	return c, reply.StatusCode
}

func TestIdleConnectionsMakeWay(t *testing.T) {
	for name, text := range map[string]string{
		"silent":        "",
		"half a header": "GET / HTTP/1.1\r\nHo",
		"half a body":   "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nhalf",
		"after a reply": "GET / HTTP/1.1\r\nHost: a\r\n\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			address := serve(t)
			stream, _ := get(t, address, "/stream")
			first := send(t, address, text)
			for range 3 * testLimit {
				send(t, address, text)
			}
			if _, status := get(t, address, "/"); status != http.StatusOK {
				t.Errorf("an ordinary request got %d", status)
			}
			if _, err := io.Copy(io.Discard, first); errors.Is(err, os.ErrDeadlineExceeded) {
				t.Error("the connection that was idle longest is still open")
			}
			_ = stream.SetDeadline(time.Now().Add(10 * time.Millisecond))
			if _, err := stream.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("a stream was closed to make room: %v", err)
			}
		})
	}
}

func TestStreamsLeaveRoomForRequests(t *testing.T) {
	address := serve(t)
	var last net.Conn
	for range testLimit * 3 / 4 {
		c, status := get(t, address, "/stream")
		if status != http.StatusOK {
			t.Fatalf("a stream within the limit got %d", status)
		}
		last = c
	}
	if _, status := get(t, address, "/stream"); status != http.StatusTooManyRequests {
		t.Errorf("a stream past the limit got %d", status)
	}
	if _, status := get(t, address, "/"); status != http.StatusOK {
		t.Errorf("an ordinary request got %d", status)
	}
	last.Close()
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); {
		c, status := get(t, address, "/stream")
		if status == http.StatusOK {
			return
		}
		c.Close()
	}
	t.Error("a stream that has ended keeps its place")
}

func TestSharesLeaveFilesForTheJournal(t *testing.T) {
	for _, files := range []int{256, 1024, 20_000, 1 << 20} {
		s := sharesOf(files)
		journals := 2 * min(files/16, 1000) // A node has two.
		if used := s.Clients + s.Models + 2*s.Peers + journals; used >= files || s.Relay+s.Store >= files {
			t.Errorf("%+v leaves nothing of %d files", s, files)
		}
	}
}

func TestAMemberLeavesRoomForOthers(t *testing.T) {
	address := serve(t)
	var last net.Conn
	want := func(path string, times, want int) {
		t.Helper()
		for range times {
			c, status := get(t, address, path)
			if status != want {
				t.Fatalf("%s got %d, want %d", path, status, want)
			}
			if status == http.StatusOK {
				last = c
			} else {
				c.Close()
			}
		}
	}
	want("/stream?ada", testLimit/4, http.StatusOK)
	want("/stream?ada", 1, http.StatusTooManyRequests)
	want("/stream?bob", 1, http.StatusOK)
	want("/slow?bob", testLimit/2-1, http.StatusOK)
	want("/?bob", 1, http.StatusTooManyRequests)
	last.Close()
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); {
		c, status := get(t, address, "/?bob")
		if status == http.StatusOK {
			return
		}
		c.Close()
	}
	t.Error("a request that has ended keeps its place")
}
