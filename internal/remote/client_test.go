package remote

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/internal/protocol"
)

func serve(t *testing.T, handle http.HandlerFunc) *Client {
	t.Helper()
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	c, err := New(server.URL+"/", "secret")
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestBadURLs(t *testing.T) {
	for _, url := range []string{"127.0.0.1:4096", "localhost:4096", "http://", "ftp://h", "http://u:p@h", "http://h?x"} {
		if _, err := New(url, ""); err == nil {
			t.Errorf("%q was accepted", url)
		}
	}
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	c := serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/elsewhere", http.StatusFound) })
	if _, err := c.Session(t.Context(), "ses_1"); !HasStatus(err, http.StatusFound) {
		t.Errorf("got %v, want the redirect as a refusal", err)
	}
}

func TestListsArePaged(t *testing.T) {
	const total = 2*maxPage + 7
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		from, _ := strconv.Atoi(r.FormValue("cursor"))
		limit, _ := strconv.Atoi(r.FormValue("limit"))
		var page protocol.Page[protocol.Session]
		for i := from; i < min(total, from+min(limit, maxPage)); i++ {
			page.Data = append(page.Data, protocol.Session{ID: strconv.Itoa(i)})
			page.Cursor.Next = new(strconv.Itoa(i + 1))
		}
		_ = json.NewEncoder(w).Encode(page)
	})
	for limit, want := range map[int]int{1: 1, maxPage + 1: maxPage + 1, 10 * total: total} {
		got, err := c.Sessions(t.Context(), Filter{}, limit)
		if err != nil || len(got) != want || got[want-1].ID != strconv.Itoa(want-1) {
			t.Errorf("limit %d: %d sessions, %v, want %d in order", limit, len(got), err, want)
		}
	}
}

func TestALogThatIsCutIsNoSuccess(t *testing.T) {
	c := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, "data: {\"seq\":0,\"type\":\"created\"}\n\n")
	})
	entries := 0
	if err := c.Log(t.Context(), "ses_1", 0, false, func(protocol.LogEntry) bool { entries++; return true }); err == nil || entries != 1 {
		t.Errorf("%d entries and the error %v", entries, err)
	}
}

// silent is a server that takes every request and never answers.
type silent struct{}

func (silent) RoundTrip(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestASilentServerIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &Client{url: "http://server.invalid", http: &http.Client{Transport: silent{}}}
		began := time.Now()
		if _, err := c.Events(t.Context()); !errors.Is(err, errSilent) || time.Since(began) != maxSilence {
			t.Errorf("a stream ended with %v after %v", err, time.Since(began))
		}
		began = time.Now()
		if _, err := c.Session(t.Context(), "ses_1"); err == nil || time.Since(began) != answerTimeout {
			t.Errorf("a call ended with %v after %v", err, time.Since(began))
		}
	})
}
