package actors

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

func pdfData(name string) string {
	return base64.StdEncoding.EncodeToString([]byte("%PDF-1.4\n1 0 obj " + name))
}

// attach sends a prompt that has PDFs with these names.
func (c chat) attach(text string, names ...string) chat {
	c.w.t.Helper()
	p := Prompt{Text: text}
	for _, name := range names {
		p.Files = append(p.Files, session.File{Name: name, URI: "data:application/pdf;base64," + pdfData(name)})
	}
	must(c.w.t, errOf(c.send(p)))
	return c
}

func hasPDF(r *scripted.Request, name string) bool {
	return bytes.Contains(r.Body, []byte(pdfData(name)))
}

// wantPDFs checks that the last request had good.pdf, and whether it had bad.pdf.
func (w *world) wantPDFs(bad bool) {
	w.t.Helper()
	equal(w.t, []bool{hasPDF(w.lastRequest(), "good.pdf"), hasPDF(w.lastRequest(), "bad.pdf")}, []bool{true, bad})
}

// refusing is a provider whose model "m" gives this reply to any request with bad.pdf.
func refusing(refusal scripted.Reply, s script) scripted.Script {
	return func(r *scripted.Request) scripted.Reply {
		if r.Model == "m" && hasPDF(r, "bad.pdf") {
			return refusal
		}
		return s.reply(r)
	}
}

func TestARefusedAttachmentBecomesANote(t *testing.T) {
	for _, refusal := range []scripted.Reply{
		{Status: 400, Body: `{"error":{"message":"The PDF specified was not valid."}}`},
		{Status: 404, Body: `{"error":{"message":"No endpoints found that support file input"}}`},
		{Status: 200, Body: `{"error":{"message":"cannot parse the document"}}`},
		{Status: 200, Body: `{"choices":[{"message":{},"finish_reason":"content_filter"}]}`},
		{Status: 403, Body: `{"error":{"message":"This key may not send files"}}`},
		{Status: 400}, {Status: 413}, {Status: 415}, {Status: 422}, {Status: 500}, {Status: 502},
	} {
		t.Run(fmt.Sprint(refusal.Status), func(t *testing.T) {
			w := startWith(t, refusing(refusal, nil), withAgents("", ""))
			c := w.chat().attach("look", "bad.pdf", "good.pdf")
			w.eventually("the turn's end", func() bool {
				state := c.status().State
				if state == session.Waiting { // Time stands still otherwise, so that a slow machine sees no timeout.
					w.time.advance(time.Second)
				}
				return state == session.Idle
			})
			c.wantEnd("idle: succeeded")
			w.wantPDFs(false)
			contains(t, w.lastRequest().Prompt(), `"bad.pdf" was left out`)
			contains(t, c.text(), `synthetic: The provider refused the request, and accepted it without the attached "bad.pdf".`)
			c.wantPagesToAddUp()

			w.crash()
			c.turn("second").wantEnd("idle: succeeded")
			before := len(w.requests.all())
			c.turn("third")
			equal(t, len(w.requests.all()), before+1)
			w.wantPDFs(false)
			equal(t, c.count(session.CompactionMessage), 0)

			must(t, w.Switch(w.ctx, c.id, "", mock("other")))
			c.turn("fourth")
			w.wantPDFs(true)
		})
	}
}

func TestARefusedResultBecomesANoteInAForkToo(t *testing.T) {
	refusal := scripted.Reply{Status: http.StatusBadRequest, Body: "invalid PDF"}
	w := startWith(t, refusing(refusal, script{"go": calls(scripted.Use("read", map[string]string{"path": "bad.pdf"}))}))
	must(t, os.WriteFile(filepath.Join(w.dir, "bad.pdf"), []byte("%PDF-1.4\n1 0 obj bad.pdf"), 0o600))
	c := w.chat().turn("go")
	c.wantEnd("idle: succeeded")
	contains(t, w.lastRequest().Results()[0], "was left out")

	c.attach("and this", "good.pdf").wait()
	fork, err := w.Fork(w.ctx, c.id, "")
	must(t, err)
	chat{w, fork.ID}.turn("more").wantEnd("idle: succeeded")
	w.wantPDFs(false)
}

func TestAnUnrelatedErrorCostsNoAttachment(t *testing.T) {
	for failures := range int32(4) {
		var asked atomic.Int32
		w := startWith(t, func(*scripted.Request) scripted.Reply {
			if asked.Add(1) <= failures {
				return scripted.Reply{Status: http.StatusBadRequest, Body: "try later"}
			}
			return scripted.Say("done")
		})
		c := w.chat().attach("look", "good.pdf").wait()
		equal(t, strings.Contains(c.text(), "accepted it without"), failures == 2)
		c.turn("again").wantEnd("idle: succeeded")
		w.wantPDFs(false)
	}
}
