//go:build realclients

package realclients

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

const movedSession = "ses_moved"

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
	troupe, opencode, latest := keepers(t, movedReply)
	move(t, opencode, troupe, latest)
}

func TestASessionMovesOutToOpenCode(t *testing.T) {
	troupe, opencode, latest := keepers(t, movedReply)
	move(t, troupe, opencode, latest)
}
