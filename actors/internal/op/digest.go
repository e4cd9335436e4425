package op

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"hash"
	"slices"
	"unicode/utf8"
)

// hashPieceBytes is how much of a string is encoded at a time.
const hashPieceBytes = 64 << 10

// digest identifies a prompt's content, however its metadata is spelled. It is
// stored, so what goes into it can never change.
func digest(o Prompt) string {
	in := o.Input
	var metadata map[string]any
	decoder := json.NewDecoder(bytes.NewReader(in.Metadata))
	decoder.UseNumber()
	_ = decoder.Decode(&metadata) // It was checked, and none is the same as an empty one.
	content := []any{o.Kind, o.Command, in.Text, in.Description, o.Delivery, len(in.Agents)}
	if len(metadata) > 0 {
		content = append(content, metadata)
	}
	for _, f := range in.Files {
		content = append(content, f.URI, f.Name, f.Description, f.Mention)
	}
	for _, r := range slices.Concat(in.Agents, in.Skills) {
		content = append(content, r.ID, r.Mention)
	}
	hash := sha256.New()
	hashJSON(hash, content)
	return base64.RawURLEncoding.EncodeToString(hash.Sum(nil)[:18])
}

// hashJSON writes what a [json.Encoder] would for values. Unlike the encoder, it
// holds no copy of a long string.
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
