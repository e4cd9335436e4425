//go:build realclients

package realclients

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

const movedSession = "ses_moved"

// keeper is Troupe or OpenCode, as a server and a command.
type keeper struct {
	*rig.Site
	t       *testing.T
	url     string
	command func(args ...string) *rig.Process
}

// keepers starts both on one checkout and one model, whose latest request it returns too.
func keepers(t *testing.T) (troupe, opencode keeper, latest func() string) {
	t.Parallel()
	site := rig.New(t)
	var last atomic.Pointer[scripted.Request]
	model, err := scripted.Serve(func(r *scripted.Request) scripted.Reply {
		last.Store(r)
		return movedReply(r)
	})
	rig.Must(t, err)
	t.Cleanup(model.Close)
	// Both read this. It keeps so little that a compaction leaves the first turn out.
	site.Config, site.Env["OPENCODE_CONFIG_CONTENT"] = nil, fmt.Sprintf(`{
		"model": "test/scripted", "compaction": {"keep": {"tokens": 200}},
		"providers": {"test": {"package": "@opencode/ai/providers/openai-compatible", "settings": {"baseURL": %q, "apiKey": "none"},
			"models": {"scripted": {"limit": {"context": 100000, "output": 4000}, "cost": {"input": 3, "output": 15}}}}}}`, model.URL)

	original := func(args ...string) *rig.Process { return site.Start(site.Command(program(), args...)) }
	server, address := original("serve", "--hostname", "127.0.0.1", "--port", "0"), regexp.MustCompile(`http://127\.0\.0\.1:\d+\b`)
	troupe = keeper{site, t, site.Serve().URL, site.Troupe}
	rig.Until(t, "OpenCode is ready", func() bool { return address.MatchString(server.Stdout()) })
	return troupe, keeper{site, t, address.FindString(server.Stdout()), original}, func() string { return string(last.Load().Body) }
}

func movedReply(r *scripted.Request) scripted.Reply {
	switch prompt := r.Prompt(); {
	case !strings.HasPrefix(prompt, "Turn "):
		return scripted.Say("## Objective\n- The summary.\n\n## Next Move\n1. Go on.")
	case r.Step() > 0:
		return scripted.Say("Answer to " + prompt[:len("Turn 1")])
	case strings.HasPrefix(prompt, "Turn 3"):
		return scripted.Reply{Reasoning: []string{"Some thought."}, Calls: []scripted.Call{
			scripted.Use("shell", rig.Object{"command": "echo né$((40+2))"}), scripted.Use("read", rig.Object{"path": "missing"}),
		}}
	}
	return scripted.Reply{Reasoning: []string{"Look first."}, Calls: []scripted.Call{scripted.Use("read", rig.Object{"path": "add.sh"})}}
}

func (k keeper) post(path string, body rig.Object) {
	k.t.Helper()
	text, err := json.Marshal(body)
	rig.Must(k.t, err)
	request, err := http.NewRequestWithContext(k.t.Context(), http.MethodPost, k.url+path, strings.NewReader(string(text)))
	rig.Must(k.t, err)
	request.Header.Set("Content-Type", "application/json")
	request.SetBasicAuth("opencode", k.Env["OPENCODE_PASSWORD"])
	response, err := (&http.Client{Timeout: rig.Timeout}).Do(request)
	rig.Must(k.t, err)
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		k.t.Fatalf("POST %s: %s", path, response.Status)
	}
}

// do posts to the session, and waits until it is idle.
func (k keeper) do(verb string, body rig.Object) {
	k.t.Helper()
	k.post("/api/session/"+movedSession+"/"+verb, body)
	k.post("/api/experimental/session/"+movedSession+"/wait", nil)
}

func (k keeper) export() string {
	k.t.Helper()
	return k.command("session", "export", "--server", k.url, movedSession).Exits(0).Stdout()
}

// lasting returns an export without what an import renews.
func lasting(t *testing.T, export string) (file rig.Object) {
	rig.Must(t, json.Unmarshal([]byte(export), &file))
	info := file["info"].(rig.Object)
	delete(info, "projectID")
	delete(info["time"].(rig.Object), "updated")
	return file
}

func move(t *testing.T, from, to keeper, latest func() string) {
	from.post("/api/session", rig.Object{"id": movedSession, "title": "Moved", "location": rig.Object{"directory": from.Dir}})
	from.do("prompt", rig.Object{"text": "Turn 1" + strings.Repeat(" forgotten", 500)})
	from.do("prompt", rig.Object{"text": "Turn 2"})
	from.do("compact", rig.Object{})
	from.do("prompt", rig.Object{"text": "Turn 3", "metadata": rig.Object{"from": "a test"}, "files": []rig.Object{
		{"uri": "data:text/plain;base64,YXR0YWNoZWQgd29yZHM=", "name": "note.txt"},
	}})
	exported := from.export()
	rig.Equal(t, "the compaction", gjson.Get(exported, `messages.#(type=="compaction").status`).Str, "completed")
	rig.Contains(t, exported, "Some thought.", "né42", "keepID")

	path := filepath.Join(from.Home, "session.json")
	rig.Must(t, os.WriteFile(path, []byte(exported), 0o600))
	to.command("session", "import", "--server", to.url, path).Exits(0)
	if diff := cmp.Diff(lasting(t, exported), lasting(t, to.export())); diff != "" {
		t.Errorf("exported again (-before +after):\n%s", diff)
	}

	to.do("prompt", rig.Object{"text": "Turn 4"})
	rig.Contains(t, to.export(), "Answer to Turn 4")
	rig.Contains(t, latest(), "The summary.", "Answer to Turn 2", "attached words", "Some thought.", "né42", "Answer to Turn 3")
	rig.Equal(t, "whether the model saw what was summarised", strings.Contains(latest(), "forgotten"), false)
}

func TestASessionMovesInFromOpenCode(t *testing.T) {
	troupe, opencode, latest := keepers(t)
	move(t, opencode, troupe, latest)
}

func TestASessionMovesOutToOpenCode(t *testing.T) {
	troupe, opencode, latest := keepers(t)
	move(t, troupe, opencode, latest)
}
