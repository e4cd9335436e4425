package permission

import "testing"

func TestAnAccentMatchesHoweverItIsSpelled(t *testing.T) {
	const composed, decomposed = "caf\u00e9", "cafe\u0301"
	for _, c := range []struct {
		pattern, resource string
		want              bool
	}{
		{composed + "/*", decomposed + "/menu", true},
		{decomposed + "/*", composed + "/menu", true},
		{"cafe*", decomposed, true},
		{decomposed, "cafe", false},
	} {
		if got := Covers(c.pattern, c.resource); got != c.want {
			t.Errorf("Covers(%+q, %+q) = %v", c.pattern, c.resource, got)
		}
	}
}
