package op

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
)

// Stored digests were made with an encoder, and a retry must still match them.
func TestADigestInPiecesIsThatOfTheWhole(t *testing.T) {
	long := strings.Repeat("é<\"\n世🙂\u2028", hashPieceBytes/3)
	values := []any{session.PromptItem, "", long, "a" + long + "\xff\x80", 2, map[string]any{"<": 1}, (*session.Mention)(nil)}
	pieces, whole := sha256.New(), sha256.New()
	hashJSON(pieces, values)
	must(t, json.NewEncoder(whole).Encode(values))
	if !bytes.Equal(pieces.Sum(nil), whole.Sum(nil)) {
		t.Error("the digests differ")
	}
}

func TestAPromptsDigestNeverChanges(t *testing.T) {
	request, err := NewPrompt(session.Prompt{
		Text:     "hi",
		Command:  "review",
		Metadata: json.RawMessage(`{"b": 1.0, "a": 2}`),
		Files:    []session.File{{URI: "data:,x", Name: "x"}},
		Agents:   []session.Reference{{ID: "plan"}},
	}, 100)
	must(t, err)
	if want := "XWby3LXWP5B4-nWb9e3CyfJ4"; request.Digest != want {
		t.Errorf("the digest is %s, want %s", request.Digest, want)
	}
}
