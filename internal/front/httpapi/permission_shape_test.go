package httpapi

import (
	"slices"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
)

func TestOpenCodesClientsGetTheWholeLineAndItsFolder(t *testing.T) {
	for line, want := range map[string][]string{
		"echo a":             {"echo a"},
		"echo a > notes.txt": {"echo a", "echo a > notes.txt"},
	} {
		preview := &session.Preview{Command: line, Directory: "/srv"}
		p := permissionOf(session.Request{Action: "shell", Resources: []string{"echo a"}, Preview: preview})
		if !slices.Equal(p.Resources, want) || p.Message != "Runs in /srv" || gjson.GetBytes(p.Metadata, "command").Str != line {
			t.Errorf("%s: got %+v", line, p)
		}
	}
}
