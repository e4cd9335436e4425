package ids

import (
	"regexp"
	"strings"
	"testing"
)

func TestIDsHaveOpenCodesFormAndNeverRepeat(t *testing.T) {
	form := regexp.MustCompile(`^(msg|ses)_[0-9a-f]{12}[0-9A-Za-z]{14}$`)
	seen := map[string]bool{}
	for n := range uint64(2 * perMilli) {
		for _, id := range []string{New("msg_"), NewSession(), Derive("msg_", 1, "a", n), Derive("msg_", 1, "b", n)} {
			if !form.MatchString(id) || seen[id] {
				t.Fatalf("%s is malformed or repeated", id)
			}
			seen[id] = true
		}
	}
}

func TestIDsSortByTheirMaking(t *testing.T) {
	counter.Store(0)
	if first, second := New("msg_"), New("msg_"); first >= second {
		t.Errorf("%s does not sort before the later %s", first, second)
	}
	if first, second := NewSession(), NewSession(); first <= second {
		t.Errorf("%s does not sort after the later %s", first, second)
	}
	if first, second := Derive("msg_", 1, "s", perMilli-1), Derive("msg_", 2, "s", perMilli); first >= second {
		t.Errorf("%s does not sort before the later %s", first, second)
	}
}

func TestDeriveNeverChanges(t *testing.T) {
	if got, want := Derive("msg_", 1767323045000, "ses_1", 7), "msg_b7ca98c88007tnIkAhgZNvl64c"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestValid(t *testing.T) {
	longest := "msg_" + strings.Repeat("x", MaxLength-len("msg_"))
	for id, want := range map[string]bool{
		"msg_relay:1@a.b": true, longest: true, longest + "x": false,
		"": false, "ses_1": false, "msg_a/b": false, "msg_a b": false, "msg_\x00": false, "msg_é": false, "msg_$x": false,
	} {
		if Valid("msg_", id) != want {
			t.Errorf("Valid(%q) is not %v", id, want)
		}
	}
}
