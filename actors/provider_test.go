package actors

import (
	"net/http"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

func TestEverySignOfAFullContextLeadsToACompaction(t *testing.T) {
	const stopped = `{"choices":[{"message":{"content":"Ha"},"finish_reason":"model_context_window_exceeded"}]}`
	for _, sign := range []scripted.Reply{{Status: http.StatusRequestEntityTooLarge}, {Status: http.StatusOK, Body: stopped}} {
		w := startWith(t, summaries(script{"new": {sign}}))
		c := w.chat().turn("old").turn("new")
		equal(t, c.count(session.CompactionMessage) > 0, true)
		lines := c.turn("next").transcript()
		equal(t, lines[len(lines)-1], "idle: succeeded")
	}
}

func TestAProvidersWaitIsKeptInFull(t *testing.T) {
	for _, tc := range []struct {
		asked, config string
		least, most   time.Duration
	}{
		{"50s", `"retry":{}`, 50 * time.Second, time.Minute},
		{"2m3.5s", `"retry":{}`, 123500 * time.Millisecond, 155 * time.Second},
		{"24h", `"retry":{}`, 45 * time.Second, time.Minute},
		{"50s", `"retry":{"max_delay":5000}`, time.Second, 5 * time.Second},
	} {
		limited := scripted.Reply{Status: http.StatusTooManyRequests, Body: "Please try again in " + tc.asked + "."}
		w := start(t, script{"hi": {limited}}, configured(tc.config))
		c := w.chat().prompt("hi")
		c.until(session.Waiting)
		wait := time.Duration(only[session.RetryScheduled](c.log())[0].At-w.now()) * time.Millisecond
		if wait < tc.least || wait > tc.most {
			t.Errorf("asked for %s with %s: waits %v", tc.asked, tc.config, wait)
		}
	}
}
