package report

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/troupe/troupe/actors/session"
)

func TestARequestShowsAllThatDecidesItsEffect(t *testing.T) {
	patch := []session.FileDiff{{Patch: "--- f\n+++ f\n@@ -0,0 +1 @@\n+new\n"}}
	for want, r := range map[string]session.Request{
		"Allow shell?\n  $ echo a > f␍\n  Runs in /srv\n  Goes on in the background.": {
			Action: "shell", Resources: []string{"echo a"},
			Preview: &session.Preview{Command: "echo a > f\r", Directory: "/srv", Background: true},
		},
		"Allow external_directory?\n  /etc/*\n  $ rm f\n  Runs in /etc": {
			Action: "external_directory", Resources: []string{"/etc/*"}, Preview: &session.Preview{Command: "rm f", Directory: "/etc"},
		},
		"Allow edit?\n  f\n  @@ -0,0 +1 @@\n  +new\n  Replaces all of /srv/f\n  Its present content is not shown, and will be lost.": {
			Action: "edit", Resources: []string{"f"},
			Preview: &session.Preview{Path: "/srv/f", Files: patch, Replaces: true, OldOmitted: true},
		},
		"Allow db_drop?\n  *\n  db_drop {\"table\":1}\n  Runs in /srv": {
			Action: "db_drop", Resources: []string{"*"}, Preview: &session.Preview{Tool: "db_drop", Arguments: `{"table":1}`, Directory: "/srv"},
		},
	} {
		if diff := cmp.Diff(want, Request(r)); diff != "" {
			t.Error(diff)
		}
	}
}
