//go:build realclients

package realclients

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

// A slip is one flawed tool call. It has a folder of its own, for which @ stands in its arguments.
// It has been forgiven if its result, or else the file f afterwards, holds the word HIT.
type slip struct {
	name, tool, arguments string
	// file and text are the folder's one file. By default, that is f with three lines.
	file, text string
}

func editSlip(name, text, old, new string) slip {
	arguments := scripted.Use("edit", rig.Object{"path": "@/f", "oldString": old, "newString": new}).Arguments
	return slip{name: name, tool: "edit", arguments: arguments, text: text}
}

func readSlip(name, arguments string) slip {
	return slip{name: name, tool: "read", arguments: arguments}
}

func pathSlip(name, real, typed string) slip {
	return slip{name: name, tool: "read", arguments: `{"path":"@/` + typed + `"}`, file: real}
}

// echo prints the word without holding it, since an error may quote a call.
const echo = `"echo H''IT"`

var plainSlips = []slip{
	editSlip("trailing blanks in the file", "a  \nb\n", "a\nb", "a\nHIT"),
	editSlip("trailing blanks in oldString", "a\nb\n", "a \nb ", "a\nHIT"),
	editSlip("trailing blanks, from inside a line", "x = a \nb\n", "a\nb", "a\nHIT"),
	editSlip("CRLF in the file", "a\r\nb\r\n", "a\nb", "a\nHIT"),
	editSlip("CRLF in oldString", "a\nb\n", "a\r\nb", "a\r\nHIT"),
	{name: "a change of line endings", tool: "edit", text: "H\rIT\r\n", arguments: `{"path":"@/f","oldString":"\r","newString":"","replaceAll":true}`},
	editSlip("no final newline", "a\nb", "b\n", "HIT\n"),
	editSlip("curly quotes", "say “it’s”\n", `say "it's"`, `HIT "it's"`),
	editSlip("dashes", "1–2 — a\n", "1-2 - a", "1-2 - HIT"),
	editSlip("an ellipsis", "a… b\n", "a... b", "a... HIT"),
	editSlip("a no-break space", "a\u00a0b\n", "a b", "a HIT"),
	editSlip("a zero-width space", "a\u200b b\n", "a b", "a HIT"),
	editSlip("a decomposed accent", "cafe\u0301 a\n", "café a", "café HIT"),

	readSlip("a number as a string", `{"path":"@/f","offset":"2"}`),
	readSlip("a whole number with a point", `{"path":"@/f","offset":2.0}`),
	readSlip("null for no value", `{"path":"@/f","offset":null}`),
	readSlip("an empty object for no value", `{"path":"@/f","offset":{}}`),
	readSlip("an empty string for no value", `{"path":"@/f","offset":""}`),
	readSlip("an unknown key", `{"path":"@/f","why":"to see"}`),
	readSlip("a list of one path", `{"path":["@/f"]}`),
	readSlip("file_path", `{"file_path":"@/f"}`),
	readSlip("filePath", `{"filePath":"@/f"}`),
	readSlip("input encoded twice", `"{\"path\":\"@/f\"}"`),
	readSlip("input in a fence", "```json\n{\"path\":\"@/f\"}\n```"),
	readSlip("input under arguments", `{"arguments":{"path":"@/f"}}`),
	readSlip("a trailing comma", `{"path":"@/f",}`),
	readSlip("single quotes", `{'path':'@/f'}`),
	{name: "a boolean as a string", tool: "edit", text: "a a", arguments: `{"path":"@/f","oldString":"a","newString":"HIT","replaceAll":"true"}`},
	{name: "old_string", tool: "edit", text: "a", arguments: `{"path":"@/f","old_string":"a","new_string":"HIT"}`},
	{name: "a raw newline", tool: "write", text: "a", arguments: "{\"path\":\"@/f\",\"content\":\"a\nHIT\"}"},
	{name: "undefined for no path", tool: "glob", file: "HIT", arguments: `{"path":"undefined","pattern":"@/*"}`},
	{name: "cmd", tool: "shell", arguments: `{"cmd":` + echo + `}`},

	{name: "bash", tool: "bash", arguments: `{"command":` + echo + `}`},
	{name: "Bash", tool: "Bash", arguments: `{"command":` + echo + `}`},
	{name: "Write", tool: "Write", text: "a", arguments: `{"path":"@/f","content":"HIT"}`},
	{name: "functions.read", tool: "functions.read", arguments: `{"path":"@/f"}`},
	{name: "read_file", tool: "read_file", arguments: `{"path":"@/f"}`},

	pathSlip("a screenshot's name", "9.41\u202fAM.txt", "9.41 AM.txt"),
	pathSlip("a decomposed name", "cafe\u0301", "café"),
	pathSlip("a curly apostrophe in a name", "Bob’s", "Bob's"),
	pathSlip("a curly apostrophe in a folder", "Bob’s/a", "Bob's/a"),
	pathSlip("a name's case", "README", "readme"),
}

// unclearSlips have no plain meaning, so it would be wrong to forgive them.
var unclearSlips = []slip{
	editSlip("spaces for a tab", "a\n\tb\n", "a\n    b", "a\n    HIT"),
	editSlip("two loose matches", "a \nb\na\t\nb\n", "a\nb", "HIT"),
	editSlip("a dash that is not there", "a - b\n", "—", "HIT"),
	readSlip("a word for a number", `{"path":"@/f","offset":"second"}`),
	readSlip("two different paths", `{"path":"@/g","path":"@/f"}`),
	{name: "input that is cut", tool: "write", text: "a", arguments: `{"path":"@/f","content":"HIT and`},
	{name: "an edit of a look-alike", tool: "edit", text: "a", arguments: `{"path":"@/f\u200b","oldString":"a","newString":"HIT"}`},
}

// slipModel makes the call that is registered under its prompt, and keeps the result there.
type slipModel struct{ calls, results sync.Map }

func (m *slipModel) reply(r *scripted.Request) scripted.Reply {
	call, first := m.calls.LoadAndDelete(r.Prompt())
	if first {
		return scripted.Run(call.(scripted.Call))
	}
	m.results.LoadOrStore(r.Prompt(), strings.Join(r.Results(), "\n"))
	return scripted.Say("Done.")
}

// forgives makes a slip in a session and a folder that are both named id.
func (m *slipModel) forgives(k keeper, id string, s slip) bool {
	if s.file == "" {
		s.file = "f"
	}
	changes := s.text != ""
	if !changes {
		s.text = "one\nHIT\nthree\n"
	}
	k.Write(filepath.Join(id, s.file), s.text)
	m.calls.Store(id, scripted.Call{Tool: s.tool, Arguments: strings.ReplaceAll(s.arguments, "@", id)})
	k.post("/api/session", rig.Object{"id": id, "title": s.name, "location": rig.Object{"directory": k.Dir}})
	k.post("/api/session/"+id+"/prompt", rig.Object{"text": id})
	k.post("/api/experimental/session/"+id+"/wait", nil)
	if _, left := m.calls.Load(id); left {
		k.t.Fatalf("%s: the model was never asked", s.name)
	}
	if changes {
		return strings.Contains(k.Read(filepath.Join(id, s.file)), "HIT")
	}
	result, _ := m.results.Load(id)
	return strings.Contains(fmt.Sprint(result), "HIT")
}

func TestSlips(t *testing.T) {
	model := &slipModel{}
	troupe, opencode, _ := keepers(t, model.reply)
	compare := func(kind string, slips []slip, right bool) (byOpenCode int) {
		byTroupe := 0
		for i, s := range slips {
			ours := model.forgives(troupe, fmt.Sprintf("ses_troupe_%s%d", kind, i), s)
			theirs := model.forgives(opencode, fmt.Sprintf("ses_opencode_%s%d", kind, i), s)
			t.Logf("Troupe %-5v OpenCode %-5v %s", ours, theirs, s.name)
			if ours != right {
				t.Errorf("%s: Troupe has forgiven it: %v", s.name, ours)
			}
			if ours {
				byTroupe++
			}
			if theirs {
				byOpenCode++
			}
		}
		t.Logf("Of %d %s slips, Troupe forgives %d and OpenCode %d.", len(slips), kind, byTroupe, byOpenCode)
		return byOpenCode
	}
	if compare("plain", plainSlips, true) == 0 {
		t.Error("OpenCode has forgiven nothing, so the comparison is broken")
	}
	compare("unclear", unclearSlips, false)
}
