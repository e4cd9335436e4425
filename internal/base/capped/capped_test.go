package capped

import "testing"

func TestNothingIsKeptFromTheFirstWritePastTheLimit(t *testing.T) {
	b := NewBuffer(2)
	for _, write := range []struct {
		text string
		fits bool
	}{{"a", true}, {"bc", false}, {"d", false}} {
		_, err := b.Write([]byte(write.text))
		if (err == nil) != write.fits || b.Overflowed() == write.fits || b.String() != "a" {
			t.Errorf("after %q: error %v, overflowed %t, kept %q", write.text, err, b.Overflowed(), b)
		}
	}
}
