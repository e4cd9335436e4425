package httpapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

// access is what a case of the walk expects of a route. It is stated apart from the route's
// rule, so that a rule which is loosened fails the walk.
type access int

const (
	// forAnyone needs no credentials.
	forAnyone access = iota + 1
	// forUsers answers a stranger as it would if the owner had nothing.
	forUsers
	// forAdmins answers both members with 403. The admin takes the owner's part.
	forAdmins
	// forOwner answers a stranger with 404.
	forOwner
	// forGranted is about the owner's directory, and answers a stranger with 403. That is the
	// request's location, unless the body names it.
	forGranted
)

// A walkCase is one request to the route with the operationId id. In its texts, and in the
// route's path, each {name} of [walk.things] stands for one of the owner's things.
type walkCase struct {
	id     string
	access access
	query  string
	body   string
	// on names another session than {sessionID} for the path.
	on string
	// shows is a text that the owner's answer holds.
	shows string
	// owner and stranger are the statuses, if they are not those that access implies.
	owner, stranger int
}

// walk has a host with the members alice, who owns things, and bob, who is a stranger to them.
type walk struct {
	admin, alice, bob *rig
	// things has alice's, and ghosts ids of the same forms that nothing has.
	things, ghosts map[string]string
}

type operation struct {
	method, path string
	streams      bool
}

func TestEveryRouteAsNoOneAsAStrangerAndAsTheOwner(t *testing.T) {
	w := newWalk(t)
	operations := w.operations()
	before := w.state()
	for _, c := range walkCases {
		w.asNoOne(operations[c.id], c)
		w.asStranger(operations[c.id], c)
	}
	equal(t, "the owner's things after the stranger's walk", w.state(), before)
	for _, c := range walkCases {
		w.asOwner(operations[c.id], c)
	}
}

// operations reads the served document, and demands a rule and a case for each of its routes.
func (w *walk) operations() map[string]operation {
	operations := map[string]operation{}
	document := gjson.Parse(w.admin.call(200, "GET /openapi.json", "").text)
	for path, methods := range document.Get("paths").Map() {
		for method, o := range methods.Map() {
			id := o.Get("operationId").Str
			streams := o.Get("responses.200.content.text/event-stream").Exists()
			operations[id] = operation{strings.ToUpper(method), path, streams}
			if o.Get("x-troupe-access").Str == "" {
				w.admin.Errorf("%s has no rule", id)
			}
			if !slices.ContainsFunc(walkCases, func(c walkCase) bool { return c.id == id }) {
				w.admin.Errorf("%s has no case: add a line to walkCases", id)
			}
		}
	}
	for _, c := range walkCases {
		if _, exists := operations[c.id]; !exists {
			w.admin.Fatalf("there is no route %s", c.id)
		}
	}
	return operations
}

type walkReply struct {
	Status int
	Text   string
}

// send makes a case's request with these ids. In the reply, each that it has sent is its {name} again.
func (w *walk) send(as *rig, o operation, c walkCase, ids map[string]string, headers ...string) walkReply {
	path, query := o.path, c.query
	if c.on != "" {
		path = strings.Replace(path, "{sessionID}", c.on, 1)
	}
	if c.access == forGranted && !strings.Contains(c.body, "{directory}") {
		query += "&location[directory]={directory}"
	}
	var inURL, inBody, back []string
	for name, id := range ids {
		inURL = append(inURL, name, url.QueryEscape(id))
		inBody = append(inBody, name, id)
	}
	line := o.method + " " + strings.NewReplacer(inURL...).Replace(path+"?"+query)
	body := strings.NewReplacer(inBody...).Replace(c.body)
	// A shell's id holds a session's, so the longest go first. Of two names for one id, the same always wins.
	longestFirst := func(a, b string) int { return cmp.Or(len(ids[b])-len(ids[a]), strings.Compare(a, b)) }
	for _, name := range slices.SortedFunc(maps.Keys(ids), longestFirst) {
		if strings.Contains(line, url.QueryEscape(ids[name])) || strings.Contains(body, ids[name]) {
			back = append(back, ids[name], name)
		}
	}
	res := as.open(line, strings.NewReader(body), headers...)
	defer res.Body.Close()
	if o.streams && res.StatusCode == http.StatusOK {
		return walkReply{Status: res.StatusCode}
	}
	text, err := io.ReadAll(res.Body)
	must(as.T, err)
	return walkReply{res.StatusCode, strings.NewReplacer(back...).Replace(string(text))}
}

// expect demands a status, or with 0 any success.
func (w *walk) expect(c walkCase, who string, got walkReply, status int) {
	if got.Status != status && (status != 0 || got.Status >= http.StatusBadRequest) {
		w.admin.Errorf("%s %s %s as %s: got %d %.300s, want %d", c.id, c.query, c.body, who, got.Status, got.Text, status)
	}
}

func (w *walk) asNoOne(o operation, c walkCase) {
	status := http.StatusUnauthorized
	if c.access == forAnyone {
		status = c.stranger
	}
	w.expect(c, "no one", w.send(w.bob, o, c, w.things, "Authorization", ""), status)
}

func (w *walk) asStranger(o operation, c walkCase) {
	status := c.stranger
	if status == 0 {
		status = map[access]int{forAdmins: 403, forOwner: 404, forGranted: 403}[c.access]
	}
	got := w.send(w.bob, o, c, w.things)
	w.expect(c, "a stranger", got, status)
	for _, text := range append(slices.Collect(maps.Values(w.things)), privateText) {
		if len(text) >= minSecretBytes && strings.Contains(got.Text, text) {
			w.admin.Errorf("%s shows %s to a stranger: %.300s", c.id, text, got.Text)
		}
	}
	if c.access == forAdmins {
		w.expect(c, "a member", w.send(w.alice, o, c, w.things), status)
	}
	if c.access == forAnyone || (c.access == forUsers && !strings.Contains(o.path+c.query, "{")) {
		return // It names nothing.
	}
	// A request that is wrong in another way as well must not tell the two apart either.
	malformed := c
	malformed.query += "&%zz"
	for _, c := range []walkCase{c, malformed} {
		if exists, absent := w.send(w.bob, o, c, w.things), w.send(w.bob, o, c, w.ghosts); exists != absent {
			w.admin.Errorf("%s %s %s tells a stranger what exists: %v, and for nothing %v", c.id, c.query, c.body, exists, absent)
		}
	}
}

func (w *walk) asOwner(o operation, c walkCase) {
	owner := w.alice
	if c.access == forAdmins {
		owner = w.admin
	}
	got := w.send(owner, o, c, w.things)
	w.expect(c, "the owner", got, c.owner)
	if shown := w.things[c.shows]; !strings.Contains(got.Text, c.shows) && (shown == "" || !strings.Contains(got.Text, shown)) {
		w.admin.Errorf("%s does not show the owner %s: %.300s", c.id, c.shows, got.Text)
	}
	if c.access == forOwner && o.method == http.MethodGet {
		w.expect(c, "an admin", w.send(w.admin, o, c, w.things), c.owner)
	}
}

// state returns all that alice has, as she sees it. It leaves out what the host itself may
// change meanwhile, such as what has been billed.
func (w *walk) state() map[string]string {
	here := "?location[directory]=" + w.alice.dir
	fields := map[string]string{
		"/api/session":                 "data",
		"/api/permission/saved":        "data",
		"/api/troupe/task":             "data",
		"/api/troupe/batch":            "data.#.{id,state,total}",
		"/api/troupe/workspace":        "data.#.id",
		"/api/troupe/user/alice/token": "data.#.id",
		"/api/mcp" + here:              "data",
		"/api/fs/list" + here:          "data",
		"/api/worktree?projectID=" + w.things["{projectID}"]: "@this",
	}
	for _, id := range idsAt(w.alice, "/api/session") {
		fields["/api/troupe/session/"+id] = "data.{state,requests}"
		fields["/api/troupe/session/"+id+"/inbox"] = "data"
		fields["/api/troupe/session/"+id+"/budget"] = "data.budget"
		fields["/api/session/"+id+"/message"] = "data"
		fields["/api/experimental/session/"+id+"/instructions/entries"] = "data"
		fields["/api/experimental/schedule?sessionID="+id] = "data"
	}
	state := map[string]string{}
	for path, field := range fields {
		state[path] = gjson.Get(w.alice.call(200, "GET "+path, "").text, field).Raw
	}
	return state
}

const (
	// privateText is in what alice writes.
	privateText = "for-her-eyes-only"
	// minSecretBytes tells her things' ids from common words, such as an agent's name.
	minSecretBytes = 12
)

func newWalk(t *testing.T) *walk {
	origin := filepath.Join(t.TempDir(), "origin.git")
	admin := newRigWith(t, fmt.Sprintf(`"workspaces": {"repositories": [%q]}`, origin))
	w := &walk{admin: admin, things: map[string]string{}, ghosts: map[string]string{}}
	home := t.TempDir()
	w.alice = admin.member("alice", home)
	w.alice.dir = home
	own := t.TempDir()
	w.bob = admin.member("bob", own)
	w.bob.dir = own
	w.alice.git("init -b main")
	must(t, os.WriteFile(filepath.Join(home, "hello.txt"), []byte(privateText), 0o600))
	w.alice.git("add .")
	w.alice.git("commit -m first")
	w.alice.git("clone --bare .", origin)

	w.add("{directory}", home, filepath.Join(filepath.Dir(home), "nowhere"))
	w.add("{name}", "alice", "nobody")
	for name, text := range map[string]string{"{path}": "hello.txt", "{agentID}": "build", "{providerID}": "mock", "{key}": "note"} {
		w.add(name, text, text)
	}
	w.addSessions()
	w.addMade("{scheduleID}", "POST /api/experimental/schedule",
		object{"sessionID": w.things["{sessionID}"], "prompt": privateText, "when": object{"every": "2 days"}})
	w.addMade("{workspaceID}", "POST /api/troupe/workspace", object{"repository": origin})
	w.add("{workspace}", w.field("/api/troupe/workspace/"+w.things["{workspaceID}"], "data.directory"), "")
	w.ghosts["{workspace}"] = strings.Replace(w.things["{workspace}"], w.things["{workspaceID}"], w.ghosts["{workspaceID}"], 1)
	w.add("{repository}", origin, origin)
	w.addMade("{tokenID}", "POST /api/troupe/user/alice/token", object{"label": privateText})
	w.add("{integrationID}", "mock", "mock")
	w.add("{attemptID}", "attempt", "attempt")
	w.addMade("{credentialID}", "POST /api/troupe/secret", object{"kind": "key", "name": "mock", "value": "hers", "label": privateText})
	w.addMade("{secretID}", "POST /api/troupe/secret", object{"kind": "variable", "name": "V", "value": "hers", "label": privateText})
	w.addTasks()
	return w
}

// add names a thing. If ghost is empty, it is the id with another end.
func (w *walk) add(name, id, ghost string) {
	w.admin.Helper()
	if len(id) < 4 {
		w.admin.Fatalf("the owner has no %s", name)
	}
	if ghost == "" {
		ghost = id[:len(id)-4] + "zzzz"
	}
	w.things[name], w.ghosts[name] = id, ghost
}

// addMade names what one of alice's requests makes.
func (w *walk) addMade(name, line string, body object) string {
	w.admin.Helper()
	text, err := json.Marshal(body)
	must(w.admin.T, err)
	w.add(name, gjson.Get(w.alice.call(200, line, string(text)).text, "data.id").Str, "")
	return w.things[name]
}

func (w *walk) field(path, field string) string {
	w.admin.Helper()
	return gjson.Get(w.alice.call(200, "GET "+path, "").text, field).Str
}

func (w *walk) addSessions() {
	create := func(name string) string {
		return w.addMade(name, "POST /api/session", object{"title": privateText, "location": object{"directory": w.alice.dir}})
	}
	id := create("{sessionID}")
	w.alice.turn(id, privateText)
	w.add("{messageID}", w.field("/api/session/"+id+"/message?order=asc", "data.0.id"), "")
	w.add("{projectID}", w.field("/api/session/"+id, "data.projectID"), "")
	w.addMade("{child}", "POST /api/session", object{"parentID": id})
	w.addMade("{inboxID}", "POST /api/session/"+create("{parked}")+"/prompt", object{"text": privateText, "resume": false})
	create("{spare}")

	asking := create("{asking}")
	w.add("{requestID}", w.alice.awaitRequest(asking, "ask").ID, "")
	step := w.alice.lastCall(asking)
	w.add("{shellID}", shellID(step), shellID(session.Output{Session: w.ghosts["{asking}"], Message: step.Message, Call: step.Call}))
	w.add("{formID}", w.alice.awaitRequest(create("{questioning}"), "question").ID, "")

	approving := create("{approving}")
	w.alice.call(204, "PATCH /api/session/"+approving, `{"permissions":[{"action":"read","resource":"*","effect":"ask"}]}`)
	request := w.alice.awaitRequest(approving, "read")
	w.alice.call(204, "POST /api/session/"+approving+"/permission/"+request.ID+"/reply", `{"decision":"always"}`)
	w.alice.wait(approving)
	w.add("{id}", w.field("/api/permission/saved", "data.0.id"), "")
}

func (w *walk) addTasks() {
	task := object{"id": "task-that-is-hers", "prompt": privateText, "directory": w.alice.dir}
	w.addMade("{taskID}", "POST /api/troupe/task", task)
	ended := w.alice.call(200, "POST /api/troupe/task/task-that-is-hers/wait", "").text
	w.add("{tasked}", gjson.Get(ended, "data.sessionID").Str, "")
	task["id"] = "row"
	w.addMade("{batchID}", "POST /api/troupe/batch", object{"id": "batch-that-is-hers", "tasks": []object{task}})
	w.alice.call(200, "POST /api/troupe/task/row/wait?batch=batch-that-is-hers", "")
}

// awaitRequest sends a prompt, and returns the approval or the question at which its turn stops.
func (r *rig) awaitRequest(id, prompt string) session.Request {
	r.Helper()
	events := r.listen("/api/troupe/session/" + id + "/event")
	r.prompt(id, prompt)
	events.until(session.Asked{}.EventType())
	return get[session.Status](r, "/api/troupe/session/"+id).Requests[0]
}

// lastCall names the tool call of a session's last step.
func (r *rig) lastCall(id string) session.Output {
	r.Helper()
	step := get[[]protocol.Message](r, "/api/session/"+id+"/message?order=desc")[0]
	return session.Output{Session: id, Message: step.ID, Call: step.Content[len(step.Content)-1].ID}
}

func TestARouteWithoutARuleServesNobody(t *testing.T) {
	r := newRig(t, "", func(s *Server) {
		for path, rule := range map[string]rule{"/none": "", "/unknown": "unheard of"} {
			rt := jsonRoute(rule, "GET "+path, "test", "", (*Server).health)
			s.mux.HandleFunc(rt.pattern, func(w http.ResponseWriter, r *http.Request) { s.serve(rt, w, r) })
		}
	})
	member := r.member("alice")
	r.refused(403, protocol.TagForbidden, "no rule", "GET /none", "")
	member.refused(403, protocol.TagForbidden, "no rule", "GET /none", "")
	member.refused(403, protocol.TagForbidden, "no rule", "GET /unknown", "")
}
