package actors

import (
	"encoding/json"
	"hash"
	"unicode/utf8"
)

// hashPieceBytes of a string are encoded at a time.
const hashPieceBytes = 64 << 10

// hashJSON writes what a [json.Encoder] would for values, which came from JSON. Unlike
// the encoder it holds no copy of a long string.
func hashJSON(h hash.Hash, values []any) {
	separator := "["
	for _, v := range values {
		h.Write([]byte(separator))
		separator = ","
		if text, isString := v.(string); isString {
			hashString(h, text)
		} else {
			encoded, _ := json.Marshal(v)
			h.Write(encoded)
		}
	}
	h.Write([]byte("]\n"))
}

func hashString(h hash.Hash, text string) {
	h.Write([]byte(`"`))
	for text != "" {
		end := min(len(text), hashPieceBytes)
		for end < len(text) && !utf8.RuneStart(text[end]) {
			end++
		}
		quoted, _ := json.Marshal(text[:end]) // strings always encode
		h.Write(quoted[1 : len(quoted)-1])
		text = text[end:]
	}
	h.Write([]byte(`"`))
}
