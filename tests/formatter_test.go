package tests

import (
	"net/http"
	"strings"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func shellFormatter(extension, script string) rig.Object {
	return rig.Object{"extensions": []string{extension}, "command": []string{"sh", "-c", script}}
}

func writes(path, content string) scripted.Call {
	return scripted.Use("write", rig.Object{"path": path, "content": content})
}

func TestFormattersRunAfterAChange(t *testing.T) {
	const name = "-a b;$(touch m).txt"
	site := newSite(t)
	site.Config["formatter"] = rig.Object{
		"upper":   shellFormatter(".txt", `text=$(tr a-z A-Z <$FILE); echo "$text" >$FILE`),
		"broken":  shellFormatter(".bad", `echo half >$FILE; echo line 1 is wrong; exit 2`),
		"eraser":  shellFormatter(".gone", `rm $FILE`),
		"unix":    shellFormatter(".dos", `echo kept >$FILE`),
		"missing": rig.Object{"extensions": []string{".none"}, "command": []string{"no-such-formatter", "$FILE"}},
	}
	site.Write("opencode.json", `{"formatter": {"theirs": {"extensions": [".md"], "command": ["touch", "m"]}}}`)
	site.Serve()
	site.Model.Expect(
		scripted.Run(writes(name, "one\n"), writes("a.bad", "kept"), writes("a.gone", "kept"), writes("a.none", "kept"),
			writes("a.dos", "kept\r\n"), writes("a.md", "kept")),
		scripted.Run(scripted.Use("edit", rig.Object{"path": name, "oldString": "ONE", "newString": "two"})),
		scripted.Say("Done."),
	)
	s := site.NewSession()
	s.Call(http.StatusOK, "POST", "/prompt", rig.Object{"id": "msg_go", "text": "Go."})
	s.Await("idle")

	results := site.Model.Await(2).Results()
	rig.Contains(t, results[0], "-one\n+ONE")
	rig.Contains(t, results[1], "broken failed: it exited with code 2\nline 1 is wrong")
	rig.Contains(t, results[2], "eraser failed")
	rig.Contains(t, results[3], "no-such-formatter")
	rig.Contains(t, results[4], "unix then changed the file's line endings")
	rig.Equal(t, "the files", site.Read("a.bad")+site.Read("a.gone")+site.Read("a.none")+site.Read(name), "keptkeptkeptTWO\n")
	rig.Equal(t, "commands that must not run", strings.Contains(site.Git("status", "-s"), "?? m\n"), false)
	rig.Contains(t, s.Messages().Raw, `-ONE\n+TWO`)
	rig.Contains(t, s.Call(http.StatusOK, "GET", "/diff", nil).Get("data.#.patch").Raw, "+TWO")
	s.Call(http.StatusOK, "POST", "/revert/stage", rig.Object{"messageID": "msg_go"})
	rig.Equal(t, "the file after an undo", site.Read(name), "")
}

func TestAnApprovalNamesTheFormatter(t *testing.T) {
	t.Parallel()
	for _, call := range []scripted.Call{
		writes("a.txt", "two"),
		scripted.Use("edit", rig.Object{"path": "a.txt", "oldString": "one", "newString": "two"}),
	} {
		t.Run(call.Tool, func(t *testing.T) {
			site := newSite(t)
			site.Config["formatter"] = rig.Object{"tidy": shellFormatter(".txt", "true")}
			site.Config["permissions"] = []rig.Object{{"action": "edit", "resource": "*", "effect": "ask"}}
			site.Write("a.txt", "one")
			site.Serve()
			site.Model.Expect(scripted.Run(call))
			s := site.NewSession()
			s.Prompt("Go.")
			s.Await("waiting")
			rig.Contains(t, s.Call(http.StatusOK, "GET", "/permission", nil).Get("data.0.message").Str, "then formatted by tidy")
		})
	}
}

func TestAnInterruptEndsAFormatter(t *testing.T) {
	site := newSite(t)
	site.Config["trusted_workspaces"] = []string{site.Dir}
	site.Write("opencode.json", `{"formatter": {"slow": {"extensions": [".txt"],
		"command": ["sh", "-c", "echo half >$FILE; echo 1 >started; exec sleep 600"]}}}`)
	site.Serve()
	site.Model.Expect(scripted.Run(writes("a.txt", "kept")))
	s := site.NewSession()
	s.Prompt("Go.")
	site.AwaitFile("started")
	s.Call(http.StatusOK, "POST", "/interrupt", nil)
	s.Await("idle")
	rig.Equal(t, "the file", site.Read("a.txt"), "kept")
}
