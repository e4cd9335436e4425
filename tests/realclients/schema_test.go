//go:build realclients

package realclients

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe/troupe/tests/internal/rig"
)

// validate returns what OpenCode's schemas find wrong in the replies and events.
func validate(t *testing.T, site *rig.Site, exchanges []exchange) (problems []string) {
	if len(exchanges) == 0 {
		t.Fatal("nothing was recorded")
	}
	text, err := json.Marshal(exchanges)
	rig.Must(t, err)
	path := filepath.Join(site.Home, "exchanges.json")
	rig.Must(t, os.WriteFile(path, text, 0o600))
	rig.Must(t, json.Unmarshal([]byte(node(t, site, "validate.mjs", path).Exits(0).Stdout()), &problems))
	return problems
}

func TestTheValidatorRejectsWrongShapes(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	reply := func(method, path string, status int, body string) exchange {
		return exchange{method, path, status, "application/json", body}
	}
	stream := func(path, event string) exchange {
		return exchange{"GET", path, 200, "text/event-stream", ": heartbeat\n\ndata: " + event + "\n\n"}
	}
	const (
		info  = `{"version":"2.2.5","pid":1,"urls":[],"paths":{"tmp":"/tmp"}}`
		delta = `{"id":"evt_1","created":1,"type":"session.text.delta",` +
			`"data":{"sessionID":"ses_1","assistantMessageID":"msg_1","ordinal":0,"delta":"a"}}`
	)
	sound := []exchange{reply("GET", "/api/info", 200, info), stream("/api/event", delta)}
	rig.Equal(t, "problems in sound shapes", strings.Join(validate(t, site, sound), "\n"), "")

	wrong := []exchange{
		reply("GET", "/api/info", 200, strings.Replace(info, `"pid":1`, `"pid":"1"`, 1)),
		reply("GET", "/api/info", 200, strings.Replace(info, `"urls":[],`, "", 1)),
		reply("GET", "/api/info", 200, strings.Replace(info, `"pid"`, `"extra":1,"pid"`, 1)),
		reply("GET", "/api/info", 201, info),
		reply("GET", "/api/invented", 200, info),
		reply("GET", "/api/session/ses_1", 404, `{"_tag":"InventedError","message":"x"}`),
		reply("POST", "/api/experimental/session/ses_1/wait", 204, "{}"),
		{"GET", "/api/info", 200, "text/plain", info},
		stream("/api/event", strings.Replace(delta, `"ordinal":0,`, "", 1)),
		stream("/api/event", strings.Replace(delta, "text.delta", "text.invented", 1)),
		stream("/api/experimental/session/ses_1/log", `{"type":"log.synced"}`),
	}
	if problems := validate(t, site, wrong); len(problems) != len(wrong) {
		t.Errorf("want one problem for each of %d exchanges, got:\n%s", len(wrong), strings.Join(problems, "\n"))
	}
}
