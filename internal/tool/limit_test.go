package tool

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool/outputs"
)

// bounds returns bounds whose Save writes to saved.
func bounds(bytes, lines int, saved *string) Bounds {
	return Bounds{Bytes: bytes, Lines: lines, Save: func(text string) outputs.Kept {
		*saved += text
		return outputs.Kept{Path: "p", Note: "See p"}
	}}
}

func TestLimitCutsLines(t *testing.T) {
	var saved string
	got := Limit(session.Result{Output: []string{"1", "2\n3\n"}}, bounds(100, 2, &saved)).Output
	if diff := cmp.Diff([]string{"1", "2", "[Output truncated to 2 lines. See p]"}, got); diff != "" || saved != "1\n2\n3\n" {
		t.Errorf("saved %q\n%s", saved, diff)
	}
	cutBefore := session.Result{Output: []string{"1\n2"}, Metadata: []byte(`{"outputPath":"/kept-output/ses_a/b.txt"}`)}
	if got := Limit(cutBefore, Bounds{Bytes: 100, Lines: 1}).Output; !strings.Contains(got[1], "ses_a/b.txt") {
		t.Errorf("got %q", got)
	}
}

func TestLimitCaps(t *testing.T) {
	long := strings.Repeat("é\xff\x00", 30)
	r := session.Result{Output: []string{"a", long, long}, Metadata: []byte(`{"n":1}`), Failure: &session.Failure{Message: long}}
	for limit := range 400 {
		var saved string
		got := Limit(r, bounds(limit, 9, &saved))
		if want := cleanText(long + "\na\n" + long + "\n" + long); saved != want {
			t.Fatalf("limit %d: saved %q", limit, saved)
		}
		for _, text := range []string{strings.Join(got.Output, "\n"), got.Failure.Message} {
			if len(text) > limit || !utf8.ValidString(text) || strings.Contains(text, "\x00") {
				t.Fatalf("limit %d: got %q", limit, text)
			}
		}
		if limit > 50 && !strings.Contains(got.Output[len(got.Output)-1], "truncated") {
			t.Fatalf("limit %d: no note in %q", limit, got.Output)
		}
		if string(got.Metadata) != `{"n":1,"outputPath":"p","truncated":true}` {
			t.Fatalf("metadata %s", got.Metadata)
		}
	}
	if r.Output[1] != long || r.Failure.Message != long {
		t.Error("the argument was modified")
	}
}

func TestLimitKeepsWhatFits(t *testing.T) {
	r := session.Result{Output: []string{"ab", "cd"}, Metadata: []byte(`{"truncated":false}`)}
	if diff := cmp.Diff(r, Limit(r, Bounds{Bytes: 5, Lines: 2})); diff != "" {
		t.Error(diff)
	}
}

func TestLimitDropsBadMetadata(t *testing.T) {
	for _, m := range []string{"{", " ", "[]", "null", `{"a":"` + strings.Repeat("x", maxMetadata) + `"}`} {
		if got := Limit(session.Result{Metadata: []byte(m)}, Bounds{Bytes: 10}).Metadata; string(got) != `{"truncated":true}` {
			t.Errorf("%.20s: got %.40s", m, got)
		}
	}
}
