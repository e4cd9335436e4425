package actors

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/inflight"
	"github.com/troupe/troupe/plugin"
)

// The pieces in which a blob is streamed cut through these characters.
var (
	longText  = strings.Repeat("é\"<世\n", 150_000) + "end"
	longNotes = strings.Repeat("a note, 世界\n", 10_000)
	largeGIF  = append([]byte("GIF89a"), bytes.Repeat([]byte{0, 1, 0xfe}, 100_000)...)
)

func (w *world) loaded(in session.Input) session.Input {
	w.t.Helper()
	in, err := w.LoadBlobs(in)
	must(w.t, err)
	return in
}

func (w *world) largePrompt() Prompt {
	path := filepath.Join(w.dir, "notes.txt")
	must(w.t, os.WriteFile(path, []byte(longNotes), 0o600))
	return Prompt{Text: longText, Files: []session.File{
		{URI: "file://" + path}, {URI: "data:image/gif;base64," + base64.StdEncoding.EncodeToString(largeGIF)},
	}}
}

func (w *world) wantLargePromptSent() {
	w.t.Helper()
	r := w.lastRequest()
	text := r.Messages[1].Text
	equal(w.t, strings.Contains(text, longText) && strings.Contains(text, longNotes), true)
	equal(w.t, bytes.Contains(r.Body, base64.StdEncoding.AppendEncode([]byte("base64,"), largeGIF)), true)
}

func TestALargePromptIsStoredBesideItsEventAndSentWhole(t *testing.T) {
	w := start(t, nil)
	c := w.chat()
	must(t, errOf(c.send(w.largePrompt())))
	c.wait()
	w.wantLargePromptSent()
	for _, e := range c.log() {
		text, err := json.Marshal(e.Data)
		must(t, err)
		equal(t, len(text) < 256<<10, true)
	}

	fork := c.fork("")
	must(t, w.Delete(w.ctx, c.id))
	w.crash()
	fork.turn("again")
	w.wantLargePromptSent()
	equal(t, w.bytesInFlight.Held(), 0)
}

func TestPluginsSeeALargePromptWhole(t *testing.T) {
	w, host := startPlugin(t, nil)
	c := w.chat().turn("go")
	var whole recorder[bool]
	host().Register(on(func(e *plugin.SessionContext) {
		e.Messages = e.Messages[2:]
		parts := e.Messages[0].Content
		whole.add(parts[0].Text == longText && string(parts[1].Data) == longNotes && bytes.Equal(parts[2].Data, largeGIF))
	}))
	must(t, errOf(c.send(w.largePrompt())))
	c.wait()
	equal(t, whole.all(), []bool{true})
	w.wantLargePromptSent()
}

func TestTheSummariserSeesTheEndOfALongPrompt(t *testing.T) {
	w := start(t, nil)
	c := w.chat().turn(longText + " of the prompt")
	c.order(Prompt{Kind: session.CompactionItem}).wait()
	question := gjson.GetBytes(w.lastRequest().Body, "messages.@reverse.0.content").Str
	equal(t, strings.Contains(question, "end of the prompt") && len(question) < len(longText), true)
}

func TestFilesAreReadWithinTheBudget(t *testing.T) {
	w := start(t, nil)
	c := w.chat()
	all, err := w.bytesInFlight.Await(w.ctx, inflight.Loaded, inflight.SmallBytes)
	must(t, err)
	defer all.Release()
	for err == nil {
		var more *inflight.Claim
		full, cancel := context.WithCancel(w.ctx)
		cancel()
		more, err = w.bytesInFlight.Await(full, inflight.Loaded, inflight.SmallBytes)
		defer more.Release()
	}
	wantErr(t, errOf(c.send(w.largePrompt())), session.ErrLimit)
	c.turn("a small one")
	all.Release()
	must(t, errOf(c.send(w.largePrompt())))
}

func TestAnImportInPartsIsWholeOrNothing(t *testing.T) {
	w := start(t, nil)
	c := chat{w, "ses_imported"}
	messages := exported(8)
	for i := 0; i < len(messages); i += 2 {
		messages[i].Input.Text = strings.Repeat("x", seedPartBytes/2)
	}
	errCut := errors.New("the file is cut short")
	info := session.Info{ID: c.id, Setup: session.Setup{Directory: w.dir}}
	_, err := w.ImportFrom(w.ctx, info, func(yield func(session.Message, error) bool) {
		for _, m := range messages {
			yield(m, nil)
		}
		head, err := w.store.Head(c.id)
		must(t, err)
		equal(t, head.Next > 0 && c.gone(), true) // Parts are written, and hidden.
		yield(session.Message{}, errCut)
	})
	wantErr(t, err, errCut)
	w.eventually("the erasure", func() bool {
		head, err := w.store.Head(c.id)
		return err == nil && head.Next == 0
	})
	must(t, c.importing(messages))
	got := c.messages()
	equal(t, len(got), len(messages))
	equal(t, w.loaded(got[6].Input).Text == messages[6].Input.Text, true)
}

func TestAPromptsLabelsAreBounded(t *testing.T) {
	c := start(t, nil).chat()
	long := strings.Repeat("x", maxLabelBytes+1)
	wantErr(t, errOf(c.send(Prompt{Kind: session.SyntheticItem, Text: "hi", Description: long})), session.ErrInvalid)
	wantErr(t, errOf(c.send(Prompt{Files: []session.File{{URI: "data:,hi", Name: long}}})), session.ErrInvalid)
}

// Stored digests were made with an encoder, and a retry must still match them.
func TestADigestInPiecesIsThatOfTheWhole(t *testing.T) {
	values := []any{session.PromptItem, "", longText, "a" + longText + "\xff\x80", 2, map[string]any{"<": 1}, (*session.Mention)(nil)}
	pieces, whole := sha256.New(), sha256.New()
	hashJSON(pieces, values)
	must(t, json.NewEncoder(whole).Encode(values))
	equal(t, pieces.Sum(nil), whole.Sum(nil))
}
