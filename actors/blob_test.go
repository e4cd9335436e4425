package actors

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"image"
	"image/png"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/seed"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/plugin"
)

// The pieces in which a blob is streamed cut through these characters.
var (
	longText  = strings.Repeat("é\"<世\n", 150_000) + "end"
	longNotes = strings.Repeat("a note, 世界\n", 10_000)
	largePNG  = noisyPNG(300, 300)
)

// noisyPNG returns an image of about four bytes for each pixel.
func noisyPNG(width, height int) []byte {
	pixels := image.NewNRGBA(image.Rect(0, 0, width, height))
	_, _ = rand.NewChaCha8([32]byte{}).Read(pixels.Pix)
	var out bytes.Buffer
	_ = png.Encode(&out, pixels) // A buffer takes everything.
	return out.Bytes()
}

func dataURI(png []byte) string {
	return "data:image/png;base64," + base64.StdEncoding.EncodeToString(png)
}

func (w *world) largePrompt() Prompt {
	path := filepath.Join(w.dir, "notes.txt")
	must(w.t, os.WriteFile(path, []byte(longNotes), 0o600))
	return Prompt{Text: longText, Files: []session.File{
		{URI: "file://" + path}, {URI: dataURI(largePNG)},
	}}
}

func (w *world) wantLargePromptSent() {
	w.t.Helper()
	r := w.lastRequest()
	text := r.Messages[1].Text
	equal(w.t, strings.Contains(text, longText) && strings.Contains(text, longNotes), true)
	equal(w.t, bytes.Contains(r.Body, base64.StdEncoding.AppendEncode([]byte("base64,"), largePNG)), true)
}

func TestALargePromptIsStoredBesideItsEventAndSentWhole(t *testing.T) {
	w := start(t, nil)
	c := w.chat()
	must(t, errOf(c.send(w.largePrompt())))
	c.wait()
	w.wantLargePromptSent()
	for e, err := range (streams{w.Host}).Log(w.ctx, c.id, LogQuery{}) {
		must(t, err)
		text, err := json.Marshal(e.Data)
		must(t, err)
		equal(t, len(text) < 256<<10, true)
	}

	fork := c.fork("")
	must(t, w.Delete(w.ctx, c.id))
	w.crash()
	fork.turn("again")
	w.wantLargePromptSent()
	equal(t, w.parts.BytesInFlight.Held(), 0)
}

func TestAnEmbeddingProgramSeesALargePromptWhole(t *testing.T) {
	w := start(t, nil)
	c := w.chat()
	wantWhole := func(from string, in session.Input) {
		t.Helper()
		if in.Text != longText || string(in.Files[0].Data) != longNotes || !bytes.Equal(in.Files[1].Data, largePNG) {
			t.Errorf("%s gives only a part of the prompt", from)
		}
	}
	watched, subscription := c.watch(), w.Subscribe(c.id)
	defer subscription.Close()
	prompt := w.largePrompt()
	prompt.AdmitOnly = true
	item, err := c.send(prompt)
	must(t, err)
	wantWhole("Prompt", item.Input)
	inbox, err := w.Inbox(w.ctx, c.id)
	must(t, err)
	wantWhole("Inbox", inbox[0].Input)
	item, err = w.Item(w.ctx, c.id, item.ID)
	must(t, err)
	wantWhole("Item", item.Input)

	c.resume().wait()
	message, err := w.Message(w.ctx, c.id, item.ID)
	must(t, err)
	wantWhole("Message", message.Input)
	wantWhole("Messages", c.messages()[0].Input)
	wantWhole("Watch", only[session.Admitted](watched.all())[0].Input)
	wantWhole("Log", only[session.Admitted](c.log())[0].Input)
	wantWhole("a fork's Log", only[session.Copied](c.fork("").log())[0].Message.Input)

	must(t, w.Delete(w.ctx, c.id))
	var admitted []session.Admitted
	for len(admitted) == 0 {
		e, err := subscription.Next(w.ctx)
		must(t, err)
		admitted = only[session.Admitted]([]session.Event{e})
	}
	wantWhole("Subscribe, after a deletion,", admitted[0].Input)
}

func TestATranscriptIsReadAFewMessagesAtATime(t *testing.T) {
	w := start(t, nil)
	text := strings.Repeat("x", store.ReadAheadBytes)
	c := w.chat().turn(text).turn(text)
	_, messages, err := w.parts.Read.Transcript(w.ctx, c.id)
	must(t, err)
	var last error
	for m, err := range messages {
		last = err
		if m.Kind == session.UserMessage {
			must(t, w.Delete(w.ctx, c.id))
		}
	}
	wantErr(t, last, session.ErrNotFound)
}

func TestPluginsSeeALargePromptWhole(t *testing.T) {
	w, host := startPlugin(t, nil)
	c := w.chat().turn("go")
	var whole recorder[bool]
	host().Register(on(func(e *plugin.SessionContext) {
		e.Messages = e.Messages[2:]
		parts := e.Messages[0].Content
		whole.add(parts[0].Text == longText && string(parts[1].Data) == longNotes && bytes.Equal(parts[2].Data, largePNG))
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
	all, err := w.parts.BytesInFlight.Await(w.ctx, inflight.Loaded, inflight.SmallBytes)
	must(t, err)
	defer all.Release()
	for err == nil {
		var more *inflight.Claim
		full, cancel := context.WithCancel(w.ctx)
		cancel()
		more, err = w.parts.BytesInFlight.Await(full, inflight.Loaded, inflight.SmallBytes)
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
		messages[i].Input.Text = strings.Repeat("x", seed.PartBytes/2)
	}
	errCut := errors.New("the file is cut short")
	info := session.Info{ID: c.id, Setup: session.Setup{Directory: w.dir}}
	_, err := w.ImportFrom(w.ctx, info, func(yield func(session.Message, error) bool) {
		for _, m := range messages {
			yield(m, nil)
		}
		head, err := w.parts.Store.Head(c.id)
		must(t, err)
		equal(t, head.Next > 0 && c.gone(), true) // Parts are written, and hidden.
		yield(session.Message{}, errCut)
	})
	wantErr(t, err, errCut)
	w.eventually("the erasure", func() bool {
		head, err := w.parts.Store.Head(c.id)
		return err == nil && head.Next == 0
	})
	must(t, c.importing(messages))
	got := c.messages()
	equal(t, len(got), len(messages))
	equal(t, got[6].Input.Text == messages[6].Input.Text, true)
}

func TestAPromptsLabelsAreBounded(t *testing.T) {
	c := start(t, nil).chat()
	long := strings.Repeat("x", op.MaxLabelBytes+1)
	wantErr(t, errOf(c.send(Prompt{Kind: session.SyntheticItem, Text: "hi", Description: long})), session.ErrInvalid)
	wantErr(t, errOf(c.send(Prompt{Files: []session.File{{URI: "data:,hi", Name: long}}})), session.ErrInvalid)
}
