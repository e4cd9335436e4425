package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/actors/session"
)

type unsigned struct{}

func (unsigned) Authorize(context.Context, *http.Request) ([]string, error) { return nil, nil }

func TestAnswers(t *testing.T) {
	tests := []struct {
		name     string
		status   int
		body     string
		want     error
		requests int32
	}{
		{"a passing fault", http.StatusServiceUnavailable, "", nil, 2},
		{"a missing object", http.StatusNotFound, "<Error><Code>NoSuchKey</Code></Error>", fs.ErrNotExist, 1},
		{"a short object", http.StatusOK, "da", fs.ErrNotExist, 1},
		{"a missing bucket", http.StatusNotFound, "<Error><Code>NoSuchBucket</Code></Error>", session.ErrUnavailable, 1},
		{"a proxy's page", http.StatusNotFound, "no route", session.ErrUnavailable, 1},
		{"a redirect", http.StatusTemporaryRedirect, "", session.ErrUnavailable, 1},
		{"an echo", http.StatusForbidden, "<Error><Code>Denied</Code><Message>token</Message></Error>", session.ErrUnavailable, 1},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			var requests atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				count := requests.Add(1)
				if count > 1 {
					fmt.Fprint(w, "data")
					return
				}
				w.Header().Set("Location", "/elsewhere")
				w.WriteHeader(test.status)
				fmt.Fprint(w, test.body)
			}))
			defer server.Close()
			data := make([]byte, 4)
			err := (&Bucket{URL: server.URL + "/", Signer: unsigned{}}).Get(t.Context(), "name", data)
			if !errors.Is(err, test.want) || requests.Load() != test.requests || strings.Contains(fmt.Sprint(err), "token") {
				t.Errorf("got %v after %d requests, want %v after %d", err, requests.Load(), test.want, test.requests)
			}
			if err == nil && string(data) != "data" {
				t.Errorf("read %q", data)
			}
		})
	}
}
