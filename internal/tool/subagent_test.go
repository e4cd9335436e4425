package tool

import (
	"strings"
	"testing"
)

func TestSubagent(t *testing.T) {
	f := newFixture(t, nil)
	plan, err := f.plan(Subagent(), input{
		"agent": "explore", "description": " Find\nit ", "prompt": "p", "model": "a/b", "sessionID": "ses_1", "background": true,
	})
	f.must(err)
	want := Delegation{Agent: "explore", Description: "Find it", Prompt: "p", Model: "a/b", Session: "ses_1", Background: true}
	if a := plan.Access[0]; *plan.Delegate != want || plan.Run != nil || a.Action != "subagent" || a.Resources[0] != "explore" {
		t.Errorf("got %+v with access %+v", plan.Delegate, a)
	}
	for _, tc := range []struct{ key, value, want string }{
		{"prompt", " ", "prompt is empty"},
		{"prompt", strings.Repeat("p", maxDelegatedPrompt+1), "the limit is"},
		{"model", strings.Repeat("m", maxLabel+1), "at most 200 bytes"},
		{"sessionID", "new", "is not a sessionID"},
	} {
		in := input{"agent": "a", "description": "d", "prompt": "p"}
		in[tc.key] = tc.value
		f.fails(Subagent(), in, tc.want)
	}
}
