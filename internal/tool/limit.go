package tool

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool/outputs"
)

// maxMetadata bounds a result's metadata, which clients get and the model does not.
const maxMetadata = 128 << 10

// outputPathKey is where OpenCode's clients find, in the metadata, the file with the whole output.
const outputPathKey = "outputPath"

// Bounds say how much of a result the model is shown.
type Bounds struct {
	Bytes, Lines int
	// Save keeps the whole of a text that is over them.
	Save func(text string) outputs.Kept
}

// Limit makes r fit to store and to show. It replaces invalid UTF-8 and NUL, and cuts
// the text to the bounds, with a note that says where the rest is. Metadata that is no JSON
// object or is too large is dropped. Limit does not modify r's contents.
func Limit(r session.Result, b Bounds) session.Result {
	added := map[string]any{}
	if len(r.Metadata) > 0 && !validMetadata(r.Metadata) {
		r.Metadata = nil
		added["truncated"] = true
	}
	whole := r
	whereIsTheRest := sync.OnceValue(func() string {
		added["truncated"] = true
		kept := keep(whole, b)
		if kept.Path != "" {
			added[outputPathKey] = kept.Path
		}
		return kept.Note
	})
	if r.Failure != nil {
		failure := *r.Failure
		failure.Message = strings.Join(fit([]string{failure.Message}, b.Bytes, math.MaxInt, whereIsTheRest), "\n")
		r.Failure = &failure
	}
	r.Output = fit(r.Output, b.Bytes, b.Lines, whereIsTheRest)
	if len(added) > 0 {
		fields := map[string]json.RawMessage{}
		_ = json.Unmarshal(r.Metadata, &fields) // It is an object, or absent.
		for key, value := range added {
			fields[key], _ = json.Marshal(value) // They are plain values.
		}
		r.Metadata, _ = json.Marshal(fields)
	}
	return r
}

// keep saves r's text, unless the tool has cut it already and has saved more.
func keep(r session.Result, b Bounds) outputs.Kept {
	if path := gjson.GetBytes(r.Metadata, outputPathKey).Str; outputs.MayName(path) {
		return outputs.Kept{Path: path, Note: "More of it is in " + path}
	}
	blocks := r.Output
	if r.Failure != nil {
		blocks = append([]string{r.Failure.Message}, blocks...)
	}
	return b.Save(cleanText(strings.Join(blocks, "\n")))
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

// firstLines returns the blocks up to so many lines, and whether that leaves any out.
func firstLines(blocks []string, lines int) (_ []string, cut bool) {
	for i, block := range blocks {
		end := 0
		for line := range strings.Lines(block) {
			if lines == 0 {
				return append(blocks[:i:i], strings.TrimSuffix(block[:end], "\n")), true
			}
			lines--
			end += len(line)
		}
	}
	return blocks, false
}

// fit cleans blocks and cuts them so that, joined by newlines, they take at most limit
// bytes, and so many lines before the note.
func fit(blocks []string, limit, lines int, whereIsTheRest func() string) (out []string) {
	total := -1
	for _, block := range blocks {
		block = cleanText(block)
		out = append(out, block)
		total += len(block) + 1
	}
	out, tooManyLines := firstLines(out, lines)
	if total <= limit && !tooManyLines {
		return out
	}
	note := fmt.Sprintf("[Output truncated: it had %d bytes. %s]", total, whereIsTheRest())
	if total <= limit {
		note = fmt.Sprintf("[Output truncated to %d lines. %s]", lines, whereIsTheRest())
	}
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
	return append(kept, prefixOf(note, limit))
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
