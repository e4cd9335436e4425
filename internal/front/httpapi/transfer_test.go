package httpapi

import (
	"encoding/binary"
	"fmt"
	"iter"
	"os"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

const importLine = "POST /api/experimental/session/import"

// transferFile has every type of message, with SECRET wherever a user's text is.
func (r *rig) transferFile() string {
	text, err := os.ReadFile("testdata/transfer.json")
	must(r.T, err)
	return strings.Replace(string(text), "{", fmt.Sprintf(`{"location": {"directory": %q},`, r.dir), 1)
}

func (r *rig) export(id, query string) gjson.Result {
	r.Helper()
	return gjson.Get(r.call(200, "GET /api/experimental/session/"+id+"/export"+query, "").text, "data")
}

func TestEveryTypeOfMessageIsImportedWhole(t *testing.T) {
	r := newRig(t, "")
	file := r.transferFile()
	r.call(200, importLine, file)
	got, want := r.export("ses_moved", ""), gjson.Parse(file)
	equal(t, "the messages", got.Get("messages").Value(), want.Get("messages").Value())
	const kept = "info.{id,title,agent,model,fork,cost,tokens,outcome,metadata,permissions,time.created,time.busy,time.idle,time.archived}"
	equal(t, "the info", got.Get(kept).Value(), want.Get(kept).Value())
	equal(t, "the directory", got.Get("info.location.directory").Str, r.dir)

	compaction, err := r.host.Message(t.Context(), "ses_moved", "msg_10")
	must(t, err)
	equal(t, "what the compaction keeps", compaction.Keep, "msg_6")
	r.turn("ses_moved", "hello")
	equal(t, "the next turn", r.export("ses_moved", "").Get("messages.@reverse.0.{outcome,error}").Raw, `{"outcome":"succeeded"}`)
	r.refused(409, protocol.TagConflict, "ses_moved", importLine, file)
}

func TestASanitizedExportTellsNothingAndImports(t *testing.T) {
	r := newRig(t, "")
	r.call(200, importLine, r.transferFile())
	before, clean := r.export("ses_moved", ""), r.export("ses_moved", "?sanitize=true")
	for _, secret := range []string{"SECRET", "U0VDUkVU", r.dir} {
		if i := strings.Index(clean.Raw, secret); i >= 0 {
			t.Errorf("%s is left after %s", secret, clean.Raw[max(0, i-80):i])
		}
	}
	equal(t, "a text", clean.Get("messages.0.text").Str, "[redacted:text:msg_1]")
	equal(t, "an input", clean.Get("messages.1.content.2.state.input").Raw, `{"redacted":"tool-input:msg_2"}`)
	equal(t, "the session afterwards", r.export("ses_moved", "").Raw, before.Raw)
	r.call(204, "DELETE /api/session/ses_moved", "")
	r.refused(400, protocol.TagInvalidRequest, "another directory", importLine, clean.Raw)
	r.call(200, importLine, fmt.Sprintf(`{"data": %s, "location": {"directory": %q}}`, clean.Raw, r.dir))
}

func TestADamagedFileImportsNothing(t *testing.T) {
	r := newRig(t, "")
	file := r.transferFile()
	swap := func(old, damaged string) string { return strings.Replace(file, old, damaged, 1) }
	for cause, body := range map[string]string{
		"it is empty":                          "",
		"expected a JSON object":               "[]",
		"no exported session":                  `{"info": {}}`,
		"something follows":                    file + file,
		"info: Expected number":                swap(`"cost": 0.25`, `"cost": "0.25"`),
		"message 1: illegal base64":            swap("U0VDUkVU", "U0VDUkVU!"),
		"message 1: the text is neither UTF-8": swap("é", "\xe9"),
		"message 2: content[3]: the status":    swap(`"status": "error"`, `"status": "lost"`),
		"message 2: content[2]: content[0]":    swap(`[{"type": "text", "text": "SECRET"}`, `[{"type": "text"}`),
		`message 3: "previous"`:                swap(`"previous": "build"`, `"previous": 1`),
		`message 6: "text" has the wrong type`: swap(`"SECRET note"`, "7"),
		"message 6: it is nested":              swap(`"SECRET note"`, strings.Repeat("[", maxMessageNesting)+strings.Repeat("]", maxMessageNesting)),
		`message 7: the type "poem"`:           swap(`"system"`, `"poem"`),
		"message 8: the JSON is cut short":     strings.Split(file, "SECRET skill")[0],
		"message 9: message 2 has the id":      swap("msg_9", "msg_2"),
		`message 10: "summary" is missing`:     swap(`"summary"`, `"abstract"`),
		"message 12: invalid request":          swap("msg_12", "12"),
		"after message 12":                     file[:strings.LastIndex(file, "]")],
		"more than 1000000 messages":           `{"messages": [` + strings.Repeat("0,", 1_000_000) + "0]}",
	} {
		r.refused(400, protocol.TagInvalidRequest, cause, importLine, body)
	}
	orphan := r.refused(404, protocol.TagSessionNotFound, "parent", importLine, swap(`"projectID"`, `"parentID": "ses_gone", "projectID"`))
	equal(t, "the missing session", orphan.SessionID, "ses_gone")
	equal(t, "the sessions", len(get[[]protocol.Session](r, "/api/session")), 0)
}

func TestAFileImportsInTheEncodingOfItsMark(t *testing.T) {
	r := newRig(t, "")
	file := r.transferFile()
	wide := func(order binary.ByteOrder, text string) string {
		encoded, err := binary.Append(nil, order, utf16.Encode([]rune(text)))
		must(t, err)
		return string(encoded)
	}
	marked := "\uFEFF" + file
	for _, body := range []string{file, marked, wide(binary.LittleEndian, marked), wide(binary.BigEndian, marked)} {
		r.call(200, importLine, body)
		equal(t, "the text", r.export("ses_moved", "").Get("messages.0.text").Str, "SECRET café 🎭")
		r.call(204, "DELETE /api/session/ses_moved", "")
	}
	for _, body := range []string{wide(binary.LittleEndian, file), wide(binary.BigEndian, file)} {
		r.refused(400, protocol.TagInvalidRequest, "UTF-16 with a byte order mark", importLine, body)
	}
}

func TestALongTranscriptCrossesPages(t *testing.T) {
	r := newRig(t, "")
	var more strings.Builder
	for i := range maxEntries {
		fmt.Fprintf(&more, `{"id": "msg_more%d", "type": "user", "time": {"created": 1}, "text": ""},`, i)
	}
	r.call(200, importLine, strings.Replace(r.transferFile(), `"messages": [`, `"messages": [`+more.String(), 1))
	equal(t, "the messages", r.export("ses_moved", "").Get("messages.#").Int(), maxEntries+12)
}

func TestAnExportIsOfOneMoment(t *testing.T) {
	r := newRig(t, "")
	id, events := r.create(`{"title": "t"}`), r.subscribe("")
	r.prompt(id, "hold")
	events.until(protocol.EventTextDelta)
	equal(t, "during a step", r.export(id, "").Get("messages.#.type").Raw, `["user"]`)

	_, then, err := r.server.host.Transcript(t.Context(), id)
	must(t, err)
	r.call(200, "POST /api/session/"+id+"/interrupt", "")
	r.wait(id)
	messages := collect(t, then)
	equal(t, "the messages, if the step ends while they are read", len(messages), 1)

	_, err = r.host.StageRevert(t.Context(), id, messages[0].ID, false)
	must(t, err)
	must(t, r.host.CommitRevert(t.Context(), id))
	equal(t, "the messages, if they are reverted", collect(t, then), messages)
}

func collect(t *testing.T, messages iter.Seq2[session.Message, error]) (all []session.Message) {
	t.Helper()
	for m, err := range messages {
		must(t, err)
		all = append(all, m)
	}
	return all
}

func TestDiscardedStepsAreNotExported(t *testing.T) {
	got := collect(t, withoutDiscarded(func(yield func(session.Message, error) bool) {
		for _, m := range []session.Message{{ID: "a", Discarded: true}, {ID: "b"}, {ID: "c", Keep: "a"}} {
			yield(m, nil)
		}
	}))
	equal(t, "the messages", got, []session.Message{{ID: "b"}, {ID: "c", Keep: "b"}})
}

func TestAMemberHasOneLargeImportUnderWay(t *testing.T) {
	r := newRig(t, `"request_bytes": 1024`)
	alice, bob := r.member("alice"), r.member("bob")
	// The server asks for the body once it has taken the import on.
	begin := func(as *rig) int {
		return r.statusOf(as.dial(importLine, "Content-Length: 2000", "Expect: 100-continue"))
	}
	equal(t, "her first", begin(alice), 100)
	equal(t, "her second", begin(alice), 429)
	equal(t, "his first", begin(bob), 100)
}
