package model

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestPingsCountOnlyWhileAModelThinks(t *testing.T) {
	const idle = 7 * time.Second
	ping := "event: ping\n" + event(`{"type":"ping"}`)
	const comment = ": PROCESSING\n\n"
	thinking := begin(0, `"thinking","thinking":""`)
	reasoning := `"item":{"type":"reasoning","id":"r"}`
	for _, tc := range []struct {
		protocol     Protocol
		first, again string
		after        time.Duration
	}{
		{Messages, thinking, ping, time.Second + maxSilentThinking},
		{Messages, thinking, comment, time.Second + maxSilentThinking},
		{Messages, thinking, "", idle},
		{Chat, "", comment, time.Second + maxSilentThinking},
		{Chat, say("a"), comment, idle},
		{Chat, piece(idA, "f", "{"), comment, idle},
		{Messages, thinking + typed("content_block_stop", `"index":0`), ping, idle},
		{Responses, typed("response.output_item.added", reasoning), event(`{"type":"keepalive"}`), time.Second + maxSilentThinking},
		{Responses, typed("response.output_item.added", reasoning) + typed("response.output_item.done", reasoning), ping, idle},
	} {
		synctest.Test(t, func(t *testing.T) {
			e := &Endpoint{Protocol: tc.protocol, BaseURL: "http://127.0.0.1", IdleTimeout: idle, Quirks: Quirks{ThinksSilently: true}}
			began := time.Now()
			_, err := drip("HTTP/1.1 200 OK\r\n\r\n"+tc.first, tc.again).NewConversation(e).Stream(t.Context(), &Prompt{}, func(Delta) {})
			if took := time.Since(began); took != tc.after {
				t.Errorf("%+v: ended after %v", tc, took)
			}
			wantFailure(t, err, FailureTimeout, tc.after == idle, "output")
		})
	}
}
