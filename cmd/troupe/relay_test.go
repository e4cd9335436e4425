package main

import (
	"context"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestRelayCommands(t *testing.T) {
	isolate(t)
	const org = "aaaaaaaa-0000-4000-8000-000000000001"
	expect(t, "relay users", 0, "There are no users.")
	expect(t, "relay users --format json", 0, "[]\n")
	var out screen
	out.run(t.Context(), "relay issue ada --label phone --format json")
	id, secret := gjson.Get(out.String(), "id").Str, gjson.Get(out.String(), "token").Str
	if id == "" || !strings.HasPrefix(secret, "trp_") {
		t.Fatalf("issue printed %s", out.String())
	}

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	running := screen{onWrite: func(text string) {
		if !strings.HasPrefix(text, "relay listening on http://127.0.0.1:") {
			return
		}
		defer stop()
		expect(t, "relay --port 0", exitFailure, "another relay has")
		expect(t, "relay orgs ada "+org, 0, "ada is in "+org)
		expect(t, "relay orgs ada acme", exitFailure, "is not a UUID")
		expect(t, "relay users", 0, "ada is in "+org+"\n  "+id)
		expect(t, "relay revoke "+id, 0, "Revoked "+id+" of ada.")
	}}
	if code := running.run(ctx, "relay --port 0 --log-level error"); code != 0 {
		t.Errorf("the relay exited with %d:\n%s", code, running.String())
	}
	expect(t, "relay users --format json", 0, `[{"name":"ada","orgs":["`+org+`"],"tokens":[]}]`)
	expect(t, "relay revoke "+secret, exitFailure, "no token has the id")
	for _, line := range []string{"relay nope", "relay issue", "relay revoke", "relay orgs", "relay users ada"} {
		expect(t, line, exitUsage, "--help' for usage")
	}
}
