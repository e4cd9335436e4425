package tool

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/troupe/troupe/actors/session"
)

// maxMetadata bounds a result's metadata, which clients get and the model does not.
const maxMetadata = 128 << 10

// Limit makes r fit to store and to show. It replaces invalid UTF-8 and NUL,
// and cuts the text, with a note, to max bytes in all. Metadata that is no JSON
// object or is too large is dropped. Limit does not modify r's contents.
func Limit(r session.Result, max int) session.Result {
	if r.Failure != nil {
		failure := *r.Failure
		message, _ := fit([]string{failure.Message}, max)
		failure.Message = strings.Join(message, "\n")
		r.Failure = &failure
	}
	var cut bool
	r.Output, cut = fit(r.Output, max)
	if len(r.Metadata) > 0 && !validMetadata(r.Metadata) {
		r.Metadata = nil
		cut = true
	}
	if cut {
		fields := map[string]json.RawMessage{}
		_ = json.Unmarshal(r.Metadata, &fields) // It is an object, or absent.
		fields["truncated"] = json.RawMessage("true")
		r.Metadata, _ = json.Marshal(fields)
	}
	return r
}

// validMetadata reports whether raw is a JSON object of at most maxMetadata bytes.
func validMetadata(raw json.RawMessage) bool {
	if len(raw) > maxMetadata {
		return false
	}
	if !utf8.Valid(raw) || !json.Valid(raw) {
		return false
	}
	return bytes.TrimSpace(raw)[0] == '{'
}

// LimitLines cuts r's output, with a note, to its first lines. It does not modify
// r's contents.
func LimitLines(r session.Result, lines int) session.Result {
	room := lines
	for i, block := range r.Output {
		end := 0
		for line := range strings.Lines(block) {
			if room == 0 {
				note := fmt.Sprintf("[Output truncated to %d lines.]", lines)
				r.Output = append(r.Output[:i:i], block[:end]+note)
				return r
			}
			room--
			end += len(line)
		}
	}
	return r
}

// fit cleans blocks and cuts them so that, joined by newlines, they take at
// most limit bytes.
func fit(blocks []string, limit int) (out []string, cut bool) {
	total := -1
	for _, block := range blocks {
		block = cleanText(block)
		out = append(out, block)
		total += len(block) + 1
	}
	if total <= limit {
		return out, false
	}
	note := fmt.Sprintf("[Output truncated: it had %d bytes.]", total)
	room := limit - len(note)
	kept := out[:0]
	for _, block := range out {
		if room <= 1 {
			break
		}
		// Cloned, so that the result does not keep the whole text in memory.
		kept = append(kept, strings.Clone(prefixOf(block, room-1)))
		room -= len(block) + 1
	}
	return append(kept, prefixOf(note, limit)), true
}

// cleanText replaces what providers and JSON stores reject: invalid UTF-8 and NUL.
func cleanText(s string) string {
	if !utf8.ValidString(s) {
		s = strings.ToValidUTF8(s, "\uFFFD")
	}
	return strings.ReplaceAll(s, "\x00", "\uFFFD")
}

// prefixOf returns at most n bytes of s, without splitting a character.
func prefixOf(s string, n int) string {
	if len(s) <= n {
		return s
	}
	for n > 0 && !utf8.RuneStart(s[n]) {
		n--
	}
	return s[:max(n, 0)]
}

// textResult returns one block of text, with metadata that marshals to an object.
func textResult(text string, metadata any) (session.Result, error) {
	raw, err := json.Marshal(metadata)
	return session.Result{Output: []string{text}, Metadata: raw}, err
}
