package mcp

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// intercept serves the test server, except for requests of one method.
func (f *fixture) intercept(method string, answer func(w http.ResponseWriter, id string)) Config {
	next := f.handler()
	return f.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var request struct {
			Method string
			ID     json.RawMessage
		}
		if json.Unmarshal(body, &request) == nil && request.Method == method {
			w.Header().Set("Content-Type", "application/json")
			answer(w, string(request.ID))
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		next.ServeHTTP(w, r)
	}))
}

func TestHeadersAndRedirects(t *testing.T) {
	f := newFixture(t)
	next := f.handler()
	guarded := f.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer open-sesame":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/mcp":
			http.Redirect(w, r, "/mcp/", http.StatusTemporaryRedirect)
		default:
			next.ServeHTTP(w, r)
		}
	}))
	headers := map[string]string{"Authorization": "Bearer open-sesame"}
	away := f.serve(http.RedirectHandler(guarded.URL, http.StatusTemporaryRedirect))
	f.servers = map[string]Config{"s": {URL: guarded.URL, Headers: headers}, "bare": guarded, "away": {URL: away.URL, Headers: headers}}
	f.text("s_echo", "")
	if got := f.state("bare"); got.Status != NeedsAuth {
		t.Errorf("without credentials: %v", got)
	}
	f.untilFailed("away", "another origin")
}

func TestErrorsLeaveOutTheURLsSecrets(t *testing.T) {
	f := newFixture(t)
	config := f.intercept("initialize", func(http.ResponseWriter, string) { panic(http.ErrAbortHandler) })
	config.URL += "?key=secret"
	f.servers["s"] = config
	f.untilFailed("s", "initialize")
	if strings.Contains(f.state("s").Error, "secret") {
		t.Error(f.state("s"))
	}
}

func TestBrokenAnswersAreInDoubt(t *testing.T) {
	for name, answer := range map[string]func(http.ResponseWriter){
		"dropped": func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
		"502":     func(w http.ResponseWriter) { w.WriteHeader(http.StatusBadGateway) },
		"garbled": func(w http.ResponseWriter) { fmt.Fprint(w, "{") },
		"a message of over": func(w http.ResponseWriter) {
			_, _ = w.Write(make([]byte, maxMessage+1))
		},
		"messages in a second": func(w http.ResponseWriter) {
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, strings.Repeat(":\n\n", 100_000))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			var calls atomic.Int32
			config := f.intercept("tools/call", func(w http.ResponseWriter, id string) {
				if calls.Add(1) == 1 {
					answer(w)
				} else {
					fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"content":[]}}`, id)
				}
			})
			config.Headers = map[string]string{"Idempotency-Key": "1"}
			f.servers["s"] = config
			_, err := f.call("s_echo", "")
			if !errors.Is(err, ErrInDoubt) || calls.Load() != 1 || strings.Contains(name, " ") && !strings.Contains(err.Error(), name) {
				t.Fatalf("sent %d times: %v", calls.Load(), err)
			}
			f.until("calls work again", func() bool {
				_, err := f.call("s_echo", "")
				return err == nil
			})
		})
	}
}

func TestBadToolLists(t *testing.T) {
	const tool = `{"name":"t","inputSchema":{}}`
	for cause, result := range map[string]string{
		"100 pages":     `{"tools":[null],"nextCursor":"more"}`,
		"more than 512": `{"tools":[` + strings.Repeat(tool+",", maxTools) + tool + `]}`,
		"takes over":    `{"tools":[{"name":"` + strings.Repeat("x", maxDefinition) + `"}]}`,
	} {
		t.Run(cause, func(t *testing.T) {
			f := newFixture(t)
			f.servers["s"] = f.intercept("tools/list", func(w http.ResponseWriter, id string) {
				fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, id, result)
			})
			f.untilFailed("s", cause)
		})
	}
}

func TestResourceLimit(t *testing.T) {
	f := newFixture(t)
	f.servers["s"] = f.intercept("resources/list", func(w http.ResponseWriter, id string) {
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"resources":[%snull]}}`, id, strings.Repeat(`{"uri":"u"},`, maxResources+1))
	})
	if got := len(f.pool.Resources(t.Context(), f.scope(), f.servers).Resources); got != maxResources {
		t.Errorf("%d resources", got)
	}
}

func TestServerThatNeverAnswers(t *testing.T) {
	f := newFixture(t)
	config := f.intercept("initialize", func(http.ResponseWriter, string) { <-t.Context().Done() })
	config.Startup = 50 * time.Millisecond
	f.servers["s"] = config
	if tools, _ := f.tools(); len(tools) != 0 {
		t.Errorf("tools: %v", tools)
	}
	f.untilFailed("s", "did not start within")
}

func TestServerOfOnlyTheNewestVersion(t *testing.T) {
	f := newFixture(t)
	f.stateless = true
	f.servers["s"] = f.intercept("initialize", func(w http.ResponseWriter, id string) {
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"no such method"}}`, id)
	})
	if got := f.text("s_echo", ""); got != "{}" {
		t.Errorf("got %q", got)
	}
}
