package secret

import "testing"

func TestTokensAreRedactedByTheirForm(t *testing.T) {
	const token = "trp_ABCDEFGHIJKLMNOPQRSTUVW234"
	l := NewList()
	for text, want := range map[string]string{
		"KEY=" + token + "\n":      "KEY=[redacted]\n",
		token + token:              "[redacted][redacted]",
		"trp_" + token + "X":       "trp_[redacted]X",
		"trp_short and trp_SHORT.": "trp_short and trp_SHORT.",
	} {
		for cut := range len(text) + 1 {
			first, held := l.RedactPiece(text[:cut])
			if got := first + l.Redact(held+text[cut:]); got != want {
				t.Errorf("%q, cut at %d, became %q", text, cut, got)
			}
		}
	}
	if shown, _ := l.RedactPiece("start"); shown != "start" {
		t.Errorf("live output shows %q of a word", shown)
	}
}
