package httpapi

import (
	"fmt"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/front/protocol"
)

// newFolders runs a script in a new folder that has the folders own and other, and returns its real path.
func (r *rig) newFolders(script string) string {
	r.Helper()
	top, err := filepath.EvalSymlinks(r.TempDir())
	must(r.T, err)
	const begin = "mkdir own other; echo private >other/secret.txt; git() { command git -c user.name=t -c user.email=t@example.com \"$@\"; }; "
	cmd := exec.CommandContext(r.Context(), "sh", "-ec", begin+script)
	cmd.Dir = top
	if out, err := cmd.CombinedOutput(); err != nil {
		r.Fatalf("%v: %s", err, out)
	}
	return top
}

func locationBody(dir string) string { return fmt.Sprintf(`{"location":{"directory":%q}}`, dir) }

func locationQuery(dir string) string { return "?location[directory]=" + url.QueryEscape(dir) }

func TestAMemberIsRefusedAlikeWhereverTheyMayNotWork(t *testing.T) {
	r := newRig(t, "")
	top := r.newFolders("ln -s ../other own/out; ln -s own link")
	alice := r.member("alice", top+"/link")
	id := alice.create("{}")
	equal(r, "the default", get[protocol.Session](alice, "/api/session/"+id).Location.Directory, top+"/own")
	equal(r, "sessions by a link", len(get[[]object](alice, "/api/session?directory="+top+"/link")), 1)
	export := alice.call(200, "GET /api/experimental/session/"+id+"/export", "").text
	for _, dir := range []string{top + "/other", top + "/missing", top + "/own/out", top + "/own/../other", r.dir, r.data, "/"} {
		moved := strings.NewReplacer(top+"/own", dir, id, "ses_copy").Replace(export)
		for line, body := range map[string]string{
			"GET /api/location" + locationQuery(dir): "",
			"GET /api/fs/list" + locationQuery(dir):  "",
			"POST /api/session":                      locationBody(dir),
			"POST /api/session/" + id + "/move":      fmt.Sprintf(`{"directory":%q}`, dir),
			"POST /api/troupe/task":                  fmt.Sprintf(`{"prompt":"hi","directory":%q}`, dir),
			"POST /api/experimental/session/import":  moved[len(`{"data":`):strings.LastIndex(moved, "}")],
		} {
			alice.refused(403, protocol.TagForbidden, "nor in a directory that an admin has granted", line, body)
		}
	}
	r.refused(400, protocol.TagInvalidRequest, "cannot be granted", "PATCH /api/troupe/user/alice", fmt.Sprintf(`{"grant":[%q]}`, filepath.Dir(r.data)))

	events := alice.subscribe("")
	alice.prompt(id, "ask")
	asked := parse[protocol.Data[struct{ ID string }]](r, events.last("permission.asked").Text).Data.ID
	r.call(200, "PATCH /api/troupe/user/alice", fmt.Sprintf(`{"withdraw":[%q]}`, top+"/link"))
	alice.call(204, "POST /api/session/"+id+"/permission/"+asked+"/reply", `{"decision":"once"}`)
	alice.wait(id)
	if messages := alice.call(200, "GET /api/session/"+id+"/message", "").text; !strings.Contains(messages, "alice may not work in") || strings.Contains(messages, `"hi\n"`) {
		t.Errorf("without the grant, the turn is %s", messages)
	}
	// With nowhere to work she still has the catalogue, and not the host's directory.
	alice.refused(403, protocol.TagForbidden, "nowhere to work", "POST /api/session", "{}")
	alice.call(403, "GET /api/fs/list", "")
	for _, path := range []string{"location", "agent", "config", "model", "skill", "command", "mcp", "vcs", "project"} {
		if text := alice.call(200, "GET /api/"+path, "").text; strings.Contains(text, r.dir) || strings.Contains(text, providerKey) {
			t.Errorf("%s is %s", path, text)
		}
	}
}

func TestAMemberWithNoPlaceIsToldSoInTheTerminalUI(t *testing.T) {
	alice := newRig(t, "").member("alice")
	events := alice.subscribe("")
	shown := parse[protocol.LocationInfo](alice, alice.call(200, "GET /api/location", "").text).Directory
	alice.refused(403, protocol.TagForbidden, "nowhere to work", "GET /api/location"+locationQuery(shown), "")
	toast := events.last(protocol.EventToast).Text
	if !strings.Contains(toast, "nowhere to work") || !strings.Contains(toast, fmt.Sprintf(`"directory":%q`, shown)) {
		t.Errorf("the toast is %s", toast)
	}
}

func TestAWithdrawnGrantEndsBackgroundWork(t *testing.T) {
	r := newRig(t, "")
	own := r.newFolders("") + "/own"
	alice := r.member("alice", own)
	id := alice.create(`{"permissions":[{"action":"shell","resource":"*","effect":"allow"}]}`)
	alice.turn(id, "background")
	equal(r, "jobs", len(get[[]object](r, "/api/shell"+locationQuery(own))), 1)
	r.call(200, "PATCH /api/troupe/user/alice", fmt.Sprintf(`{"withdraw":[%q]}`, own))
	for deadline := time.Now().Add(hang); len(get[[]object](r, "/api/shell"+locationQuery(own))) > 0; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the job runs on")
		}
	}
}

func TestTheHostReadsNothingElseForAMember(t *testing.T) {
	r := newRig(t, "")
	top := r.newFolders(`git init -q; git add .; git commit -qm one; mkdir -p own/sub own/.opencode other/agents
		echo '{"permissions": [{"action": "private", "resource": "*", "effect": "deny"}]}' >other/c.json
		cp other/c.json opencode.json; ln -s ../other/c.json own/opencode.json; ln -s ../other/secret.txt own/link.txt
		ln -s ../other own/out; echo private >other/agents/private.md; ln -s ../../other/agents own/.opencode/agents`)
	alice := r.member("alice", top+"/own")
	for _, path := range []string{"read/link.txt", "read/out/secret.txt", "read/out/missing.txt", "list?path=..", "list?path=out", "list?path=out/missing"} {
		alice.refused(403, protocol.TagForbidden, "outside", "GET /api/fs/"+path, "")
	}
	alice.refused(400, protocol.TagInvalidRequest, "not in a git checkout", "GET /api/vcs/diff?mode=working", "")
	for _, dir := range []string{"/own", "/own/sub"} {
		for _, path := range []string{"agent", "config", "location", "fs/find"} {
			text := alice.call(200, "GET /api/"+path+locationQuery(top+dir)+"&query=secret", "").text
			if strings.Contains(text, "private") || strings.Contains(text, "secret") || strings.Contains(text, top+`"`) {
				t.Errorf("%s in %s is %s", path, dir, text)
			}
		}
	}
	id := alice.create(locationBody(top + "/own/sub"))
	for _, name := range []string{"secret.txt", "missing.txt"} {
		body := fmt.Sprintf(`{"text":"hi","files":[{"uri":"file://%s/other/%s"}]}`, top, name)
		alice.refused(400, protocol.TagInvalidRequest, "does not allow reading", "POST /api/session/"+id+"/prompt", body)
	}
}

func TestAMembersWorktreesStayInTheirDirectory(t *testing.T) {
	r := newRig(t, "")
	top := r.newFolders("cd own; git init -q; git commit -qm one --allow-empty; git worktree add -q ../other/theirs")
	alice, bob := r.member("alice", top+"/own"), r.member("bob")
	project := parse[protocol.LocationInfo](r, alice.call(200, "GET /api/location", "").text).Project.ID
	body := func(more string) string { return fmt.Sprintf(`{"projectID":%q,%s}`, project, more) }
	bob.call(404, "GET /api/worktree?projectID="+project, "")
	alice.call(400, "POST /api/worktree", body(`"directory":"`+top+`/other"`))
	alice.call(400, "DELETE /api/worktree", body(`"force":true,"directory":"`+top+`/other/theirs"`))
	alice.call(200, "POST /api/worktree", body(`"name":"mine"`))
	mine := top + "/own/.worktrees/mine"
	equal(r, "worktrees", parse[[]protocol.Worktree](r, alice.call(200, "GET /api/worktree?projectID="+project, "").text),
		[]protocol.Worktree{{Directory: mine, Strategy: "git"}, {Directory: top + "/own"}})
	alice.call(204, "DELETE /api/worktree", body(`"force":false,"directory":"`+mine+`"`))
}
