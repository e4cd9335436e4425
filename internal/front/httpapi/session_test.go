package httpapi

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

type entry struct{ ID string }

func idsAt(r *rig, path string) []string {
	r.Helper()
	return each(get[[]entry](r, path), func(e entry) string { return e.ID })
}

// checkPaging walks a list to its end in pages of two, and back to its start.
func checkPaging(r *rig, path, query string, want []string) {
	r.Helper()
	var got []string
	var last protocol.Page[entry]
	read := func(query string) (protocol.Page[entry], []string) {
		page := parse[protocol.Page[entry]](r, r.call(200, "GET "+path+"?limit=2&"+query, "").text)
		return page, each(page.Data, func(e entry) string { return e.ID })
	}
	for page, ids := read(query); len(ids) > 0 && len(got) <= len(want); page, ids = read("cursor=" + *page.Cursor.Next) {
		got, last = append(got, ids...), page
	}
	equal(r, "forwards by "+query, got, want)
	equal(r, "past the end", r.call(200, "GET "+path+"?cursor="+*last.Cursor.Next, "").text, `{"data":[],"cursor":{"previous":null,"next":null}}`)
	got = got[len(got)-len(last.Data):]
	for page, ids := read("cursor=" + *last.Cursor.Previous); len(ids) > 0 && len(got) <= len(want); page, ids = read("cursor=" + *page.Cursor.Previous) {
		got = append(ids, got...)
	}
	equal(r, "backwards by "+query, got, want)
}

func TestSessionList(t *testing.T) {
	r := newRig(t, "")
	var all []string
	for i := range 5 {
		all = append(all, r.create(fmt.Sprintf(`{"id":"ses_%d","title":"Page %[1]d"}`, i)))
	}
	elsewhere := t.TempDir()
	other := r.create(fmt.Sprintf(`{"id":"ses_5","location":{"directory":%q}}`, elsewhere))
	child := r.create(`{"id":"ses_6","parentID":"ses_5"}`)
	r.call(204, "PATCH /api/session/"+child, `{"archived":true}`)

	checkPaging(r, "/api/session", "search=page&order=asc", all)
	slices.Reverse(all)
	checkPaging(r, "/api/session", "search=page", all)
	for query, want := range map[string][]string{
		"limit=5000":     slices.Concat([]string{child, other}, all),
		"parentID=ses_5": {child},
		"archived=true":  {child},
		"subpath=none":   {},
		"parentID=null&directory=" + url.QueryEscape(elsewhere):                               {other},
		"archived=false&project=" + get[protocol.Session](r, "/api/session/"+other).ProjectID: {other},
	} {
		equal(t, query, idsAt(r, "/api/session?"+query), want)
	}
	r.refused(400, protocol.TagInvalidCursor, "Invalid", "GET /api/session?cursor=bad", "")
}

func TestMessagePaging(t *testing.T) {
	r := newRig(t, "")
	id := r.create("{}")
	path := "/api/session/" + id + "/message"
	r.turn(id, "hi")
	r.turn(id, "read")
	all := idsAt(r, "/api/session/"+id+"/context")
	equal(t, "messages", len(all), 7)
	equal(t, "user messages", idsAt(r, path+"?type=user"), []string{all[3], all[0]})
	equal(t, "a call's status", get[protocol.Message](r, path+"/"+all[4]).Content[0].State.Status, protocol.ToolCompleted)
	checkPaging(r, path, "order=asc", all)
	slices.Reverse(all)
	checkPaging(r, path, "", all)

	next := *parse[protocol.Page[entry]](r, r.call(200, "GET "+path, "").text).Cursor.Next
	r.refused(400, protocol.TagInvalidCursor, "order", "GET "+path+"?order=asc&cursor="+next, "")
	r.refused(400, protocol.TagInvalidCursor, "this session", "GET /api/session/"+r.create("{}")+"/message?cursor="+next, "")
	r.refused(400, protocol.TagInvalidCursor, "Invalid", "GET /api/session?cursor="+next, "")
	r.refused(404, protocol.TagMessageNotFound, "msg_none", "GET "+path+"/msg_none", "")
}

func TestContextIsLongerThanAPage(t *testing.T) {
	r := newRig(t, "")
	id := r.create("{}")
	for range maxHostPage {
		_, err := r.host.Prompt(t.Context(), id, session.Prompt{Text: "x", AdmitOnly: true})
		must(t, err)
	}
	r.turn(id, "hi")
	equal(t, "messages", len(idsAt(r, "/api/session/"+id+"/context")), maxHostPage+3)
}

func TestUpdateAndDelete(t *testing.T) {
	r := newRig(t, "")
	path := "/api/session/" + r.create(`{"title":"old","metadata":{"a":1},"permissions":[{"action":"*","resource":"*","effect":"deny"}]}`)
	r.call(204, "PATCH "+path, `{"title":"new","metadata":null,"permissions":[]}`)
	s := get[protocol.Session](r, path)
	equal(t, "session", fmt.Sprintf("%s %s %d", s.Title, s.Metadata, len(s.Permissions)), `new {"a":1} 0`)
	r.call(204, "DELETE "+path, "")
	for _, method := range []string{"GET ", "PATCH ", "DELETE "} {
		equal(t, "sessionID", r.refused(404, protocol.TagSessionNotFound, s.ID, method+path, "{}").SessionID, s.ID)
	}
}

func TestCreateRefusesWhatIsUnknown(t *testing.T) {
	r := newRig(t, "")
	for _, body := range []string{`{"agent":"nope"}`, `{"model":{"providerID":"nope","id":"m"}}`, `{"location":{"directory":"/nope"}}`} {
		r.refused(400, protocol.TagInvalidRequest, "nope", "POST /api/session", body)
	}
	r.refused(404, protocol.TagSessionNotFound, "ses_nope", "POST /api/session", `{"parentID":"ses_nope"}`)
	equal(t, "sessions", idsAt(r, "/api/session"), []string{})
}

func TestLocation(t *testing.T) {
	r := newRig(t, "")
	odd := filepath.Join(r.dir, "a b+é")
	must(t, os.Mkdir(odd, 0o700))
	locate := func(query string, headers ...string) string {
		return parse[protocol.LocationInfo](r, r.call(200, "GET /api/location"+query, "", headers...).text).Directory
	}
	equal(t, "default", locate(""), r.dir)
	equal(t, "header", locate("", "x-opencode-directory", url.PathEscape(odd)), odd)
	equal(t, "query", locate("?location[directory]="+url.QueryEscape(odd), "x-opencode-directory", "/"), odd)
	e := r.refused(404, protocol.TagLocationNotFound, "/nope", "GET /api/location?location[directory]=/nope", "")
	equal(t, "location", e.Location.Directory, "/nope")
}

func TestInbox(t *testing.T) {
	r := newRig(t, `"inbox_items": 2`)
	id := r.create("{}")
	path, ours := "/api/session/"+id, "/api/troupe/session/"+id
	for range 2 {
		r.call(200, "POST "+path+"/prompt", `{"id":"msg_a:1","text":"a","resume":false,"delivery":"queue","files":[{"uri":"data:,note"}]}`)
	}
	r.refused(409, protocol.TagConflict, "msg_a:1", "POST "+path+"/prompt", `{"id":"msg_a:1","text":"changed"}`)
	r.refused(400, protocol.TagInvalidRequest, "unknown skill", "POST "+path+"/prompt", `{"text":"x","skills":[{"id":"s"}]}`)
	r.call(200, "POST "+path+"/prompt", `{"id":"msg_b","text":"","resume":false,"agents":[]}`)
	equal(t, "Retry-After", r.call(429, "POST "+path+"/prompt", `{"text":"c"}`).header.Get("Retry-After"), "1")
	equal(t, "inbox", idsAt(r, path+"/inbox"), []string{"msg_a:1", "msg_b"})
	equal(t, "files", get[[]protocol.InboxItem](r, path+"/inbox")[0].Payload.Files,
		[]protocol.File{{Data: []byte("note"), MIME: "text/plain", Source: protocol.FileSource{Type: "inline"}}})

	r.call(204, "DELETE "+path+"/inbox/msg_b", "")
	r.call(204, "PATCH "+path+"/inbox/msg_a:1", `{"delivery":"steer"}`)
	r.wait(id)
	r.refused(409, protocol.TagConflict, "not pending", "PATCH "+path+"/inbox/msg_a:1", `{"delivery":"queue"}`)
	equal(t, "our inbox", r.call(200, "GET "+ours+"/inbox", "").text, `{"data":[]}`)
	equal(t, "promoted", get[session.Item](r, ours+"/inbox/msg_a:1").PromotedSeq != nil, true)
	equal(t, "dropped", get[session.Item](r, ours+"/inbox/msg_b").Dropped, true)
	r.refused(404, protocol.TagItemNotFound, "msg_none", "GET "+ours+"/inbox/msg_none", "")
}

func TestStatusIsNeverStale(t *testing.T) {
	r := newRig(t, "")
	id, events := r.create("{}"), r.subscribe("")
	path := "/api/session/" + id
	for range 10 {
		r.prompt(id, "hold")
		equal(t, "active after a prompt", get[map[string]protocol.Active](r, "/api/session/active"), map[string]protocol.Active{id: {Type: "running"}})
		equal(t, "interrupt", r.call(200, "POST "+path+"/interrupt?drop=true", "").text, `{"interrupted":true}`)
		r.wait(id)
		r.prompt(id, "hi")
		events.until(protocol.EventExecutionSucceeded)
		equal(t, "active after a turn", r.call(200, "GET /api/session/active", "").text, `{"data":{}}`)
		equal(t, "state", get[session.Status](r, "/api/troupe/session/"+id).State, session.Idle)
	}
	equal(t, "interrupt when idle", r.call(200, "POST "+path+"/interrupt", "").text, `{"interrupted":false}`)
}

func TestInterruptParksAndResumeGoesOn(t *testing.T) {
	r := newRig(t, "")
	id, events := r.create("{}"), r.subscribe("")
	path, ours := "/api/session/"+id, "/api/troupe/session/"+id
	for query, parked := range map[string]int{"": 1, "?resume=true": 0, "?drop=true&all=true": 0} {
		r.prompt(id, "hold")
		for !strings.Contains(events.last(protocol.EventTextDelta).Text, "so far") {
		}
		equal(t, "text so far", *get[[]protocol.Message](r, path+"/message?limit=1")[0].Content[0].Text, "so far")
		r.prompt(id, "hi")
		r.call(200, "POST "+path+"/interrupt"+query, "")
		equal(t, "reason", parse[protocol.ExecutionData](r, string(events.last(protocol.EventExecutionInterrupted).event().Data)).Reason, "user")
		r.wait(id)
		equal(t, "parked by "+query, get[session.Status](r, ours).Parked, parked)
		equal(t, "resume", parse[protocol.Resumed](r, r.call(200, "POST "+ours+"/resume", "").text).Resumed, parked > 0)
		r.wait(id)
		equal(t, "outcome of "+query, get[protocol.Session](r, path).Outcome == session.Interrupted, strings.Contains(query, "drop"))
	}
	r.refused(400, protocol.TagInvalidRequest, "release", "POST "+ours+"/resume", `{"release":"yes"}`)
}
