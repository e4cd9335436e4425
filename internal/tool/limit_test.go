package tool

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/troupe/troupe/actors/session"
)

func TestLimitCaps(t *testing.T) {
	long := strings.Repeat("é\xff\x00", 30)
	r := session.Result{Output: []string{"a", long, long}, Metadata: []byte(`{"n":1}`), Failure: &session.Failure{Message: long}}
	for limit := range 400 {
		got := Limit(r, limit)
		for _, text := range []string{strings.Join(got.Output, "\n"), got.Failure.Message} {
			if len(text) > limit || !utf8.ValidString(text) || strings.Contains(text, "\x00") {
				t.Fatalf("limit %d: got %q", limit, text)
			}
		}
		if limit > 50 && !strings.Contains(got.Output[len(got.Output)-1], "truncated") {
			t.Fatalf("limit %d: no note in %q", limit, got.Output)
		}
		if string(got.Metadata) != `{"n":1,"truncated":true}` {
			t.Fatalf("metadata %s", got.Metadata)
		}
	}
	if r.Output[1] != long || r.Failure.Message != long {
		t.Error("the argument was modified")
	}
}

func TestLimitKeepsWhatFits(t *testing.T) {
	r := session.Result{Output: []string{"ab", "cd"}, Metadata: []byte(`{"truncated":false}`)}
	if diff := cmp.Diff(r, Limit(r, 5)); diff != "" {
		t.Error(diff)
	}
}

func TestLimitDropsBadMetadata(t *testing.T) {
	for _, m := range []string{"{", " ", "[]", "null", `{"a":"` + strings.Repeat("x", maxMetadata) + `"}`} {
		if got := Limit(session.Result{Metadata: []byte(m)}, 10).Metadata; string(got) != `{"truncated":true}` {
			t.Errorf("%.20s: got %.40s", m, got)
		}
	}
}
