package httpapi

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/codec"
	"github.com/troupe/troupe/internal/front/protocol"
)

const (
	turnBegins = "inbox.enqueued execution.started inbox.delivered step.started "
	saysDone   = "step.started text.started text.delta text.ended step.streamed step.ended usage.updated execution.succeeded"
)

func logPath(id string) string { return "/api/experimental/session/" + id + "/log" }

func TestTextTurn(t *testing.T) {
	r := newRig(t, "")
	events, filtered := r.subscribe(""), r.subscribe("?types=session.text.ended&types=session.execution.succeeded")
	id := r.create("{}")
	r.turn(id, "hi")
	frames := events.until(protocol.EventExecutionSucceeded)

	// Reasoning and text may overlap, so each is checked without the other.
	for kind, other := range map[string]string{"text": "reasoning", "reasoning": "text"} {
		own := slices.DeleteFunc(slices.Clone(frames), func(f frame) bool { return strings.Contains(f.Type, other) })
		equal(t, "events", typesOf(own), "created "+turnBegins+
			fmt.Sprintf("%[1]s.started %[1]s.delta %[1]s.ended step.streamed step.ended usage.updated execution.succeeded", kind))
	}
	var text strings.Builder
	seen := map[string]bool{}
	for _, f := range frames {
		e := f.event()
		if e.Type == protocol.EventTextDelta {
			text.WriteString(parse[protocol.DeltaData](r, string(e.Data)).Delta)
			equal(t, "location", e.Location.Directory, r.dir)
		}
		equal(t, "id repeated", seen[e.ID], false)
		seen[e.ID] = true
	}
	equal(t, "deltas", text.String(), "Hello \"there\"\n")
	messages := get[[]protocol.Message](r, "/api/session/"+id+"/context")
	equal(t, "text", *messages[1].Content[1].Text, text.String())
	equal(t, "id of the last event", frames[len(frames)-1].event().ID, strings.Replace(messages[2].ID, "msg_", "evt_", 1))
	equal(t, "filtered", typesOf(filtered.until(protocol.EventExecutionSucceeded)), "text.ended execution.succeeded")
}

func TestOtherTurns(t *testing.T) {
	r := newRig(t, "")
	id, events := r.create("{}"), r.subscribe("")
	for prompt, want := range map[string]string{
		"read":   "tool.input.started tool.input.ended tool.called step.streamed tool.success step.ended usage.updated " + saysDone,
		"garble": "tool.input.started tool.input.ended step.streamed tool.failed step.ended usage.updated " + saysDone,
		"fail":   "step.failed usage.updated execution.failed",
	} {
		r.turn(id, prompt)
		equal(t, prompt, typesOf(events.until("session."+want[strings.LastIndex(want, " ")+1:])), turnBegins+want)
	}
}

func TestLogResumesAtEveryCursor(t *testing.T) {
	r := newRig(t, "")
	events := r.subscribe("")
	id := r.create("{}")
	r.turn(id, "read")
	r.call(204, "PATCH /api/session/"+id, `{"title":"t","metadata":{"a":1},"permissions":[],"archived":true}`)

	var want []frame
	for _, f := range events.until(protocol.EventArchived) {
		if d := f.event().Durable; d != nil {
			f.ID = strconv.FormatUint(d.Seq, 10)
			want = append(want, f)
		}
	}
	equal(t, "a change", typesOf(want[len(want)-4:]), "renamed metadata.updated permissions archived")
	end := 4 * get[session.Status](r, "/api/troupe/session/"+id).Seq
	check := func(what string, got, want []frame) {
		t.Helper()
		equal(t, what, got[:len(got)-1], want)
		equal(t, what, got[len(got)-1].Text, fmt.Sprintf(`{"type":"log.synced","aggregateID":%q,"seq":%d}`, id, end))
	}
	check("the whole log", r.listen(logPath(id)).until(""), want)
	for after := range end + 1 {
		rest := slices.DeleteFunc(slices.Clone(want), func(f frame) bool { return f.event().Durable.Seq <= after })
		cursor := strconv.FormatUint(after, 10)
		check("after "+cursor, r.listen(logPath(id)+"?after="+cursor).until(""), rest)
		check("Last-Event-ID "+cursor, r.listen(logPath(id)+"?after=0", "Last-Event-ID", cursor).until(""), rest)
	}

	r.refused(400, protocol.TagInvalidCursor, "beyond", fmt.Sprintf("GET %s?after=%d", logPath(id), end+1), "")
	for _, junk := range []string{"junk", "-1", "1.5", "99999999999999999999"} {
		r.refused(400, protocol.TagInvalidRequest, "after", "GET "+logPath(id)+"?after="+junk, "")
		r.refused(400, protocol.TagInvalidRequest, "Last-Event-ID", "GET "+logPath(id), "", "Last-Event-ID", junk)
	}
	r.refused(404, protocol.TagSessionNotFound, "ses_none", "GET "+logPath("ses_none"), "")
}

func TestLogResumesUnderLiveTurns(t *testing.T) {
	r := newRig(t, "")
	id := r.create("{}")
	isSynced := func(f frame) bool { return f.Type == protocol.EventLogSynced }
	steady := r.listen(logPath(id) + "?follow=true")
	var got []frame
	cursor := ""
	for range 5 {
		r.prompt(id, "read")
		// The first of these ends in the middle of a journal event.
		for _, stop := range []string{protocol.EventToolInputStarted, protocol.EventTextStarted, protocol.EventExecutionSucceeded} {
			got = append(got, r.listen(logPath(id)+"?follow=true", "Last-Event-ID", cursor).until(stop)...)
			cursor = got[len(got)-1].ID
		}
	}
	want := slices.DeleteFunc(r.listen(logPath(id)).until(""), isSynced)
	equal(t, "with reconnects", slices.DeleteFunc(got, isSynced), want)

	r.call(204, "DELETE /api/session/"+id, "")
	all := steady.until("")
	equal(t, "log.synced frames", strings.Count(typesOf(all), protocol.EventLogSynced), 1)
	equal(t, "the last frame", all[len(all)-1].Type, protocol.EventDeleted)
}

func TestJournalLog(t *testing.T) {
	r := newRig(t, "")
	id := r.create("{}")
	r.turn(id, "read")
	path := "/api/troupe/session/" + id + "/log"
	frames := r.listen(path).until("")
	last := len(frames) - 2
	for seq, f := range frames[:last+1] {
		entry := parse[protocol.LogEntry](r, f.Text)
		equal(t, "seq and id", fmt.Sprint(entry.Seq, " ", f.ID), fmt.Sprint(seq, " ", seq))
		_, err := codec.DecodeData(entry.Type, entry.Data)
		must(t, err)
		equal(t, "after "+f.ID, typesOf(r.listen(path+"?after="+f.ID).until("")), typesOf(frames[seq+1:]))
	}
	equal(t, "synced", frames[last+1].Text, fmt.Sprintf(`{"seq":%d,"type":"log.synced"}`, last))
	r.refused(400, protocol.TagInvalidCursor, "beyond", fmt.Sprintf("GET %s?after=%d", path, last+1), "")
}

func TestRareEvents(t *testing.T) {
	for want, d := range map[string]session.Data{
		`"content":[{"type":"text","text":""}]`: session.ToolSettled{},
		`"reply":"reject"`:                      session.Answered{Answer: session.Answer{Decision: session.Withdrawn}},
		`"form.cancelled"`:                      session.Answered{Question: true, Answer: session.Answer{Decision: session.Withdrawn}},
		`"assistantMessageID":"m","error":`:     session.StepEnded{Message: "m", Finish: session.FinishToolCalls, Failure: &session.Failure{}},
	} {
		var f frames
		f.add(session.Event{Seq: 1, Data: d})
		if !strings.Contains(string(f.text), want) {
			t.Errorf("%T: %s lacks %s", d, f.text, want)
		}
	}
}

func FuzzDeltaEncoding(f *testing.F) {
	for _, seed := range []string{"", "plain", "\"\\\n\r\t\x00\x1f\x7f", "é世😀\u2028\u2029\uFFFD", "\xff\xe4\xb8", "\n\ndata: {}\n\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var out frames
		out.add(session.Event{Session: "ses_1", Directory: text, Data: session.Delta{PartRef: session.PartRef{Message: "msg_1", Ordinal: 2}, Text: text}})
		line := strings.TrimSuffix(strings.TrimPrefix(string(out.text), "data: "), "\n\n")
		equal(t, "has a line break", strings.ContainsAny(line, "\r\n\u2028\u2029"), false)
		var e protocol.Event
		var got protocol.DeltaData
		must(t, json.Unmarshal([]byte(line), &e))
		must(t, json.Unmarshal(e.Data, &got))
		clean := string([]rune(text))
		step := protocol.StepRef{SessionRef: protocol.SessionRef{SessionID: "ses_1"}, AssistantMessageID: "msg_1"}
		equal(t, "data", got, protocol.DeltaData{StepRef: step, Ordinal: 2, Delta: clean})
		equal(t, "directory", e.Location.Directory, clean)
	})
}

func BenchmarkPublishDelta(b *testing.B) {
	f := newFeed(func(string, func([]session.Event)) func() { return func() {} }, nil, 1<<30)
	reader := f.subscribe(everybody, nil, func() {})
	events := []session.Event{{Session: "ses_1", Directory: "/work", Data: session.Delta{Text: "a few words"}}}
	for b.Loop() {
		f.publish(events)
		reader.drain(func([]byte) {})
	}
}
