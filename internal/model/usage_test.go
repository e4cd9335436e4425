package model

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
)

func TestAReplyWithoutUsageIsStillCharged(t *testing.T) {
	tokens := func(n int) string { return strings.Repeat("x", n*bytesPerToken) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"choices":[{"message":{"content":%q},"finish_reason":"stop"}]}`, tokens(7))
	}))
	defer server.Close()
	client := NewClient()
	defer client.Close()
	c := client.NewConversation(&Endpoint{Name: "m", BaseURL: server.URL, Price: Price{Output: 1e6}})
	c.Add(user(tokens(50)))

	reply, err := c.Stream(t.Context(), &Prompt{System: tokens(100)}, func(Delta) {})
	want := session.Usage{Input: int64(100 + c.Tokens()), Output: 7, Cost: 7}
	if err != nil || reply.Usage != want {
		t.Errorf("got %+v and %v, want %+v", reply.Usage, err, want)
	}
}
