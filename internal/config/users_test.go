package config

import (
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity/users"
)

func TestUsers(t *testing.T) {
	const text = `{"users": {"budget": {"day": {"cost": 5}, "month": {"tokens": 7}}, "running": 0, "disk": "2KiB",
		"host_keys": false, "directories": ["~/app/"]}}`
	limits := users.Limits{Day: session.Budget{Cost: 5}, Month: session.Budget{Tokens: 7}, DiskBytes: 2048}
	equal(t, load(t, source(t, text, env{"HOME": "/me"})).Users, users.Defaults{Limits: limits, Directories: []string{"/me/app"}, HostKeys: new(false)})

	for value, want := range map[string]string{
		`{"directories": ["app"]}`: "absolute path",
		`{"running": -1}`:          "whole number",
		`{"disk": "lots"}`:         "must be a size",
	} {
		_, err := Load(source(t, `{"users": `+value+`}`, env{}))
		wantError(t, err, want)
	}
}

func TestATeamsConfigSaysWhatMembersReachWithoutALevel(t *testing.T) {
	for text, starts := range map[string]bool{
		`{"sandbox": {"network": ["example.com"], "read": ["/opt"]}, "users": {}}`: true,
		`{"sandbox": {"network": ["example.com"]}}`:                                false,
		`{"sandbox": {"write": ["/opt"]}, "users": {}}`:                            false,
	} {
		if _, err := Load(source(t, text, env{})); (err == nil) != starts {
			t.Errorf("%s: %v", text, err)
		}
	}
}
