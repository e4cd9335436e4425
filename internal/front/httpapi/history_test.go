package httpapi

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

func (f frame) has(pick string) string { return gjson.Get(f.Text, pick).Raw }

// message is the id that clients give to the message that f adds.
func (f frame) message() string { return "msg_" + strings.TrimPrefix(f.event().ID, "evt_") }

// begin returns a new session, its path, and the events that follow its creation.
func (r *rig) begin() (id, path string, events listener) {
	id = r.create("{}")
	return id, "/api/session/" + id, r.subscribe("")
}

func TestSwitches(t *testing.T) {
	r := newRig(t, "")
	id, path, events := r.begin()
	r.put("sub/file", "")
	for _, body := range []string{`agent {"agent":"build"}`, `agent {"agent":"plan"}`, `model {"model":{"providerID":"mock","id":"big"}}`,
		`model {"model":{"providerID":"mock","id":"big","variant":"default"}}`, fmt.Sprintf(`move {"directory":%q}`, r.dir+"/sub")} {
		route, body, _ := strings.Cut(body, " ")
		r.call(204, "POST "+path+"/"+route, body)
	}
	got := events.until(protocol.EventMoved)
	equal(t, "events", typesOf(got), "agent.selected agent.selected model.selected inbox.enqueued execution.started inbox.delivered moved")
	r.wait(id)
	equal(t, "item", got[3].has("data.item.[type,payload.location.directory]"), fmt.Sprintf(`["move",%q]`, r.dir+"/sub"))
	r.shows(path+"/message/"+got[1].message(), "data.[type,agent,previous]", `["agent-switched","plan","build"]`)
	r.shows(path+"/message/"+got[2].message(), "data.[type,model.id]", `["model-switched","big"]`)
	r.shows(path+"/message/"+got[6].message(), "data.[location.directory,previous.location.directory]", fmt.Sprintf("[%q,%q]", r.dir+"/sub", r.dir))
	r.refused(400, protocol.TagInvalidRequest, "nobody", "POST "+path+"/agent", `{"agent":"nobody"}`)
	r.refused(400, protocol.TagInvalidRequest, "empty", "POST "+path+"/agent", `{"agent":""}`)
	r.refused(400, protocol.TagInvalidRequest, "empty", "POST "+path+"/model", `{"model":{"providerID":"","id":""}}`)
	r.refused(400, protocol.TagInvalidRequest, "/nope", "POST "+path+"/move", `{"directory":"/nope"}`)

	idle := fmt.Sprint(get[protocol.Session](r, path).Time.Idle)
	r.call(204, "POST "+path+"/view", `{"idle":`+idle+`}`)
	equal(t, "viewed", events.last(protocol.EventViewed).has("data.idle"), idle)
	r.shows(path, "data.time.viewed", idle)
}

func TestInstructionEntries(t *testing.T) {
	r := newRig(t, "")
	id, _, events := r.begin()
	path := "/api/experimental/session/" + id + "/instructions/entries"
	r.call(204, "PUT "+path+"/a", `{"value":"Be brief."}`)
	r.call(204, "PUT "+path+"/b", `{"value":[9007199254740993]}`)
	r.shows(path, "data", `[{"key":"a","value":"Be brief."},{"key":"b","value":[9007199254740993]}]`)
	r.refused(400, protocol.TagInvalidRequest, "value", "PUT "+path+"/a", `{}`)
	r.call(204, "DELETE "+path+"/a", "")
	r.shows(path, "data.#.key", `["b"]`)
	events.until(protocol.EventInstructions)
	events.until(protocol.EventInstructions)
	equal(t, "delta", events.last(protocol.EventInstructions).has("data.delta"), `{"api/a":"removed"}`)
}

func TestKindsOfInput(t *testing.T) {
	r := newRig(t, "")
	r.offerMore()
	id, path, _ := r.begin()
	skill, last := "POST /api/experimental/session/"+id+"/skill", path+"/message?limit=1&type=user"
	r.call(204, "POST "+path+"/command", `{"name":"greet","text":"Ann","agents":[{"name":"explore"}],"skills":[{"id":"tidy"}]}`)
	r.wait(id)
	r.shows(last, "data.0.[text,agents,skills.0.name]", `["Greet Ann",[{"name":"explore"}],"tidy"]`)
	equal(t, "command", r.refused(404, protocol.TagCommandNotFound, "x", "POST "+path+"/command", `{"name":"x","text":""}`).Command, "x")
	r.refused(400, protocol.TagInvalidRequest, "name", "POST "+path+"/command", `{"name":"","text":"hi"}`)
	equal(t, "skill", r.refused(404, protocol.TagSkillNotFound, "x", skill, `{"id":"x"}`).Skill, "x")

	r.call(204, skill, `{"id":"tidy","resume":false}`)
	r.call(200, "POST "+path+"/synthetic", `{"id":"msg_s","text":"news","description":"News","resume":false}`)
	r.shows(path+"/inbox", "data.#.[type,payload.skills.0.id,payload.description]", `[["user","tidy"],["synthetic","News"]]`)
	r.turn(id, "go")
	r.shows(path+"/message/msg_s", "data.[type,text,description]", `["synthetic","news","News"]`)
}

func TestShellCommandIsOnlyAStep(t *testing.T) {
	r := newRig(t, "")
	id, path, events := r.begin()
	r.call(204, "POST "+path+"/shell", `{"command":"echo $((6*7))"}`)
	equal(t, "events", typesOf(events.until(protocol.EventExecutionSucceeded)), "execution.started step.started "+
		"tool.input.started tool.input.ended tool.called step.streamed tool.success step.ended usage.updated execution.succeeded")
	r.shows(path+"/message?type=assistant", "data.#.content.0.[name,state.content.0.text]", `[["shell","42\n"]]`)

	r.prompt(id, "hold")
	events.until(protocol.EventTextDelta)
	r.call(204, "POST "+path+"/shell", `{"command":"true"}`)
	r.shows(path+"/inbox", "data", "[]")
	r.shows("/api/troupe/session/"+id+"/inbox", "data.#.kind", `["shell"]`)
}

func TestCompaction(t *testing.T) {
	r := newRig(t, "")
	id, path, _ := r.begin()
	r.turn(id, "one")
	r.call(200, "POST "+path+"/prompt", `{"id":"msg_two","text":"two"}`)
	r.wait(id)
	events := r.subscribe("")
	equal(t, "item", gjson.Get(r.call(200, "POST "+path+"/compact", `{"id":"msg_c"}`).text, "data.[type,payload]").Raw, `["compaction",{}]`)
	got := events.until(protocol.EventExecutionSucceeded)
	equal(t, "events", typesOf(got),
		"inbox.enqueued execution.started inbox.delivered compaction.started compaction.delta compaction.ended usage.updated execution.succeeded")
	equal(t, "started", got[3].has("data.[reason,inputID]"), `["manual","msg_c"]`)
	r.shows(path+"/context", "data.#.type", `["compaction","idle"]`)
	r.shows(path+"/context", "data.0.[id,status,metadata.keepID,summary]", `["msg_c","completed","msg_two",`+got[len(got)-3].has("data.text")+`]`)

	_, empty, events := r.begin()
	r.call(200, "POST "+empty+"/compact", "")
	equal(t, "failure", events.last(protocol.EventCompactionFailed).has("data.error.type"), `"compaction"`)
	r.shows(empty+"/message?type=compaction", "data.0.[status,reason,error.type]", `["failed","manual","compaction"]`)
}

func TestFork(t *testing.T) {
	r := newRig(t, "")
	id, path, _ := r.begin()
	r.turn(id, "one")
	r.call(200, "POST "+path+"/prompt", `{"id":"msg_two","text":"two"}`)
	r.wait(id)
	events := r.subscribe("")
	fork := parse[protocol.Data[protocol.Session]](r, r.call(200, "POST "+path+"/fork", `{"before":"msg_two"}`).text).Data
	equal(t, "fork", *fork.Fork, protocol.Fork{SessionID: id, Boundary: protocol.ForkBoundary{Type: "before", MessageID: "msg_two"}})
	r.shows("/api/session/"+fork.ID+"/context", "data.#.type", `["user","assistant","idle"]`)
	equal(t, "boundary", gjson.Get(r.call(200, "POST "+path+"/fork", "").text, "data.fork.boundary.type").Str, "through")
	r.create("{}")
	equal(t, "events", typesOf(events.until(protocol.EventCreated)), "forked forked created")
	equal(t, "message", r.refused(404, protocol.TagMessageNotFound, "msg_x", "POST "+path+"/fork", `{"before":"msg_x"}`).MessageID, "msg_x")
}

func TestDiffAndRevert(t *testing.T) {
	r := newRig(t, "")
	id, path, events := r.begin()
	stage := "POST " + path + "/revert/stage"
	r.put(".git/HEAD", "") // Only a checkout gets snapshots.
	holds := func(want string) {
		t.Helper()
		got, err := os.ReadFile(filepath.Join(r.dir, "hello.txt"))
		must(t, err)
		equal(t, "hello.txt", string(got), want)
	}
	r.call(200, "POST "+path+"/prompt", `{"id":"msg_w","text":"overwrite"}`)
	equal(t, "files", events.last(protocol.EventStepEnded).has("data.files"), `["hello.txt"]`)
	events.until(protocol.EventExecutionSucceeded)
	r.shows(path+"/context", "data.1.snapshot.files", `["hello.txt"]`)
	r.shows(path+"/diff?context=0", "data.#.[file,status,additions,deletions]", `[["hello.txt","modified",1,1]]`)
	r.refused(404, protocol.TagMessageNotFound, "msg_x", "GET "+path+"/diff?from=msg_w&to=msg_x", "")
	r.refused(404, protocol.TagMessageNotFound, "msg_x", "GET "+path+"/diff?from=msg_x&to=msg_w", "")
	r.refused(404, protocol.TagMessageNotFound, "msg_x", stage, `{"messageID":"msg_x"}`)

	r.put("hello.txt", "meddled\n")
	r.refused(409, protocol.TagConflict, "hello.txt", stage, `{"messageID":"msg_w"}`)
	r.put("hello.txt", "changed\n")
	r.call(200, stage, `{"messageID":"msg_w"}`)
	holds("hello\n")
	r.shows(path, "data.revert.[messageID,files.0.file]", `["msg_w","hello.txt"]`)
	r.call(204, "DELETE "+path+"/revert", "")
	holds("changed\n")
	r.call(200, stage, `{"messageID":"msg_w","files":false}`)
	holds("changed\n")
	r.call(204, "POST "+path+"/revert/commit", "")
	equal(t, "events", typesOf(events.until(protocol.EventRevertCommitted)), "revert.staged revert.cleared revert.staged revert.committed")
	r.shows(path+"/context", "data", "[]")

	r.call(200, "POST "+path+"/prompt", `{"id":"msg_h","text":"hold"}`)
	events.until(protocol.EventTextDelta)
	equal(t, "session", r.refused(409, protocol.TagSessionBusy, id, stage, `{"messageID":"msg_h"}`).SessionID, id)
}

func TestSubagentAsksThroughItsParent(t *testing.T) {
	r := newRig(t, "")
	id, path, events := r.begin()
	r.prompt(id, "delegate")
	metadata := events.last(protocol.EventToolProgress).has("data.metadata")
	asked := parse[protocol.Permission](r, events.last(protocol.EventPermissionAsked).has("data"))
	equal(t, "progress", metadata, fmt.Sprintf(`{"sessionID":%q,"status":"running"}`, asked.SessionID))
	r.shows(path+"/message?limit=1", "data.0.content.0.state.metadata", metadata)
	equal(t, "requests", get[[]protocol.Permission](r, path+"/permission"), []protocol.Permission{asked})
	r.call(204, "POST "+path+"/permission/"+asked.ID+"/reply", `{"decision":"once"}`)
	r.wait(id)
	r.create("{}")
	var told []string
	for _, f := range events.until(protocol.EventCreated) {
		if f.Type == protocol.EventPermissionReplied {
			told = append(told, gjson.Get(f.Text, "data.sessionID").Str)
		}
	}
	equal(t, "the lists that lose the request", told, []string{asked.SessionID, id})
}

func TestRareHistory(t *testing.T) {
	types := func(d session.Data) string {
		return strings.Join(each(translate(session.Event{Data: d}), func(n apiEvent) string { return n.kind }), " ")
	}
	equal(t, "title", types(session.Titled{Title: "t"}), protocol.EventUsage+" "+protocol.EventRenamed)
	for _, d := range []session.Data{
		session.Copied{}, session.Seeded{}, session.Snapshotted{}, session.RevertBegan{}, session.DelegationEnded{},
		session.CompactionStarted{Attempt: 2}, session.RevertEnded{Failure: &session.Failure{}},
	} {
		equal(t, d.EventType(), types(d), "")
	}
	equal(t, "an automatic compaction's id", translate(session.Event{Data: session.CompactionStarted{Message: "msg_a", Attempt: 1}})[0].id, "evt_a")
	for want, p := range map[string]session.Part{
		`"native":{"reasoningField":"f","signature":"s"}`:     {Kind: session.ReasoningPart, Field: "f", Native: []byte(`{"signature":"s"}`)},
		`"content":[{"type":"file","uri":"u","mime":"a/b"}]}`: {Kind: session.ToolPart, Result: &session.Result{Files: []session.File{{URI: "u", MIME: "a/b"}}}},
	} {
		if got := string(appendJSON(nil, partOf(p))); !strings.Contains(got, want) {
			t.Errorf("%s lacks %s", got, want)
		}
	}
}
