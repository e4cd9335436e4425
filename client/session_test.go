package client

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/front/protocol"
)

func TestListsArePaged(t *testing.T) {
	const total = 2*maxPage + 7
	on(t, true, func(t *testing.T, f *fake) {
		f.inject(func(r *http.Request, _ func() *http.Response) (*http.Response, error) {
			from, _ := strconv.Atoi(r.FormValue("cursor"))
			limit, _ := strconv.Atoi(r.FormValue("limit"))
			var page protocol.Page[Session]
			for i := from; i < min(total, from+min(limit, maxPage)); i++ {
				page.Data = append(page.Data, Session{ID: strconv.Itoa(i)})
				page.Cursor.Next = new(strconv.Itoa(i + 1))
			}
			return reply(http.StatusOK, page), nil
		})
		for limit, want := range map[int]int{1: 1, maxPage + 1: maxPage + 1, 10 * total: total} {
			got, err := f.external().Sessions(t.Context(), Filter{}, limit)
			if err != nil || len(got) != want || got[want-1].ID != strconv.Itoa(want-1) {
				t.Errorf("limit %d: %d sessions, %v, want %d in order", limit, len(got), err, want)
			}
		}
	})
}

func TestALogThatIsCutIsNoSuccess(t *testing.T) {
	on(t, true, func(t *testing.T, f *fake) {
		f.inject(func(*http.Request, func() *http.Response) (*http.Response, error) {
			f.inject(refusing)
			return f.events(io.NopCloser(strings.NewReader("data: {\"seq\":0,\"type\":\"created\"}\n\n"))), nil
		})
		var got []string
		for entry, err := range f.external().Log(t.Context(), "ses_a", 0, false) {
			got = append(got, fmt.Sprint(entry.Type, " ", err != nil))
		}
		equal(t, "the values", strings.Join(got, ","), "created false, true")
		equal(t, "requests", f.count("/log"), 1+attemptsPerURL)
	})
}

func TestAWrongPasswordIsNotRetried(t *testing.T) {
	on(t, true, func(t *testing.T, f *fake) {
		f.inject(func(*http.Request, func() *http.Response) (*http.Response, error) {
			return reply(http.StatusUnauthorized, nil), nil
		})
		if _, err := f.external().Prompt(t.Context(), "ses_a", Prompt{}); !permanent(err) || f.count("") != 1 {
			t.Errorf("got %v after %d requests", err, f.count(""))
		}
	})
}
