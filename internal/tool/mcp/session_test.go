package mcp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestRejectedCallsDidNotRun(t *testing.T) {
	for status, sends := range map[int]int32{400: 1, 401: 1, 403: 1, 404: 2, 413: 1, 429: 1} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			f := newFixture(t)
			var calls atomic.Int32
			config := f.intercept("tools/call", func(w http.ResponseWriter, id string) {
				if calls.Add(1) > sends {
					fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"content":[]}}`, id)
					return
				}
				w.WriteHeader(status)
				fmt.Fprint(w, `{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"not with open-sesame"}}`)
			})
			config.Headers = map[string]string{"Authorization": "Bearer open-sesame"}
			f.servers["s"] = config
			_, err := f.call("s_echo", "")
			want := fmt.Sprintf(`the call did not run: MCP server "s" answered %d %s: not with [redacted]`, status, http.StatusText(status))
			if err == nil || errors.Is(err, ErrInDoubt) || !strings.HasPrefix(err.Error(), want) || calls.Load() != sends {
				t.Fatalf("sent %d times: %v", calls.Load(), err)
			}
			f.text("s_echo", "")
		})
	}
}

func TestAToolsOwnErrorIsNoReasonToSendItAgain(t *testing.T) {
	for status, notRun := range map[int]bool{400: false, 404: true, 422: false, 429: true} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			f := newFixture(t)
			var calls atomic.Int32
			f.servers["s"] = f.intercept("tools/call", func(w http.ResponseWriter, id string) {
				calls.Add(1)
				w.WriteHeader(status)
				fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32000,"message":"invalid session id"}}`, id)
			})
			result, err := f.call("s_echo", "")
			said := fmt.Sprint(result.Failure, err)
			if calls.Load() != 1 || !strings.Contains(said, "invalid session id") || strings.Contains(said, "did not run") != notRun {
				t.Errorf("sent %d times: %s", calls.Load(), said)
			}
		})
	}
}

func TestCallsGoOnInANewSession(t *testing.T) {
	for body, status := range map[string]int{
		"": 404,
		`{"id":1,"error":{"message":"Session not found"}}`:                  404,
		`{"error":{"message":"Bad Request: No valid session ID provided"}}`: 400,
		`{"id":1,"error":{"message":"Invalid session"}}`:                    400,
	} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			f := newFixture(t)
			next := f.handler()
			var latest, forgotten atomic.Value
			f.servers["s"] = f.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				id := r.Header.Get(sessionHeader)
				if id == forgotten.Load() {
					http.Error(w, body, status)
					return
				}
				if id != "" && r.Header.Get(versionHeader) != lastHandshake {
					t.Errorf("%s has the version %q", r.Method, r.Header.Get(versionHeader))
				}
				latest.Store(id)
				next.ServeHTTP(w, r)
			}))
			echo := f.tool("s_echo")
			_, version := f.tools()
			hanging := f.hang(t.Context())
			forgotten.Store(latest.Load())

			const calls = 8
			var all sync.WaitGroup
			for range calls {
				all.Go(func() {
					if result, err := echo.Call(t.Context(), nil); err != nil || result.Failure != nil {
						t.Errorf("%v, %v", result.Failure, err)
					}
				})
			}
			all.Wait()
			if _, now := f.tools(); f.noted("echo") != calls || now != version || len(hanging) > 0 {
				t.Errorf("%d calls ran, the tools went from version %d to %d, and %d older calls ended",
					f.noted("echo"), version, now, len(hanging))
			}
		})
	}
}

func TestAServerThatForgetsEachSessionIsNotFlooded(t *testing.T) {
	f := newFixture(t)
	next := f.handler()
	var listed sync.Map
	var streams atomic.Int32
	f.servers["s"] = f.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if r.Method == http.MethodGet {
			streams.Add(1)
		}
		// A session ends with its second listing, which the opening of its stream brings about.
		if bytes.Contains(body, []byte("tools/list")) && !bytes.Contains(body, []byte("cursor")) {
			_, again := listed.LoadOrStore(r.Header.Get(sessionHeader), true)
			if again {
				http.NotFound(w, r)
				return
			}
		}
		next.ServeHTTP(w, r)
	}))
	const sessions = 5
	began := time.Now()
	f.tools()
	f.until("new sessions are started", func() bool { return streams.Load() >= sessions })
	if took := time.Since(began); took < (sessions-1)*relistPause { // A slow machine only takes longer.
		t.Errorf("%d sessions were started within %v", sessions, took)
	}
}

func TestNoCallDiesWithTheStream(t *testing.T) {
	stream := func(w http.ResponseWriter, text string) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, text)
		_ = http.NewResponseController(w).Flush()
	}
	for name, get := range map[string]http.HandlerFunc{
		"refused": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"404":     http.NotFound,
		"503":     func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
		"hanging": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"garbled": func(w http.ResponseWriter, _ *http.Request) { stream(w, "data: {\n\n") },
		"flooded": func(w http.ResponseWriter, _ *http.Request) { stream(w, strings.Repeat(":\n\n", 100_000)) },
		"cut": func(w http.ResponseWriter, _ *http.Request) {
			stream(w, "data: {")
			panic(http.ErrAbortHandler)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			next := f.handler()
			var gets, sessions atomic.Int32
			f.servers["s"] = f.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get(sessionHeader) == "" {
					sessions.Add(1)
				}
				if r.Method == http.MethodGet {
					gets.Add(1)
					get(w, r)
					return
				}
				next.ServeHTTP(w, r)
			}))
			hanging := f.hang(t.Context())
			tries := int32(2)
			if name == "404" || name == "hanging" {
				tries = 1
			}
			f.until("the stream has been tried", func() bool { return gets.Load() >= tries })
			f.text("s_echo", "")
			if len(hanging) > 0 || sessions.Load() != 1 {
				t.Errorf("%d calls ended, in %d sessions", len(hanging), sessions.Load())
			}
		})
	}
}

func TestNumbersStayWhole(t *testing.T) {
	const exact = `{"maximum":18446744073709551615,"minimum":-9007199254740993}`
	eachTransport(t, func(f *fixture) {
		if got := f.text("s_exact", exact); got != exact {
			f.Errorf("the result is %s", got)
		}
		if got := f.tool("s_exact").Parameters; !strings.Contains(string(got), "9223372036854775807") {
			f.Errorf("the schema is %s", got)
		}
	})
}

func TestToolsCarryTheirServersInstructions(t *testing.T) {
	eachTransport(t, func(f *fixture) {
		if got := f.tool("s_echo").Instructions; got != "Call echo first." {
			f.Errorf("got %q", got)
		}
	})
}
