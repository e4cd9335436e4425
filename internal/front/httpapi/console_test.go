package httpapi

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestTheConsoleIsBehindThePassword(t *testing.T) {
	r := newRig(t, "")
	for _, line := range []string{"GET /", "GET /console/app.js", "GET /console/transcript.js"} {
		r.call(401, line, "", "Authorization", "")
		res := r.open(line, nil)
		must(t, res.Body.Close())
		equal(t, line, res.StatusCode, 200)
		equal(t, "a policy", strings.HasPrefix(res.Header.Get("Content-Security-Policy"), "default-src 'none'"), true)
	}
}

func TestOneSessionsEventsHoldNoOthers(t *testing.T) {
	r := newRig(t, "")
	r.call(404, "GET /api/troupe/session/ses_none/event", "")
	id := r.create("{}")
	events := r.listen("/api/troupe/session/" + id + "/event")
	r.turn(r.create("{}"), "another")
	r.prompt(id, "hold")
	equal(t, "the first delta", gjson.Get(events.last("part.delta").Text, "data.text").Str, "so far")
	r.call(204, "DELETE /api/session/"+id, "")
	equal(t, "the last event", events.last("").Type, "deleted")
}
