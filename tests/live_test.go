package tests

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

// untilFile is a command that waits for a file of the checkout.
func untilFile(name string) string { return "until [ -e " + name + " ]; do sleep 0.02; done" }

// awaitOutput waits until a session's running call shows this output to a client that
// has heard no event. It returns the shell's id.
func awaitOutput(t *testing.T, s rig.Session, output string) string {
	t.Helper()
	var metadata gjson.Result
	if !rig.Eventually(func() bool {
		metadata = s.Messages().Get(`#(type=="assistant").content.0.state.metadata`)
		return metadata.Get("output").Str == output
	}) {
		t.Fatalf("the call's metadata is %s, and lacks the output %q", metadata.Raw, output)
	}
	return metadata.Get("shellID").Str
}

// shellEvents follows the events of running commands, and returns a function that gives those so far.
func shellEvents(t *testing.T, site *rig.Site) func() string {
	var mu sync.Mutex
	var seen strings.Builder
	go site.Stream(t.Context(), "/api/event", func(_ string, e gjson.Result) { //nolint:errcheck // The test waits for the events.
		mu.Lock()
		defer mu.Unlock()
		switch kind := e.Get("type").Str; kind {
		case "session.tool.progress":
			seen.WriteString(e.Get("data.metadata.output").Str)
		case "server.connected", "shell.created", "shell.exited":
			fmt.Fprintf(&seen, "<%s%s>", kind, e.Get("data.exit").Raw)
		}
	})
	events := func() string {
		mu.Lock()
		defer mu.Unlock()
		return strings.TrimPrefix(seen.String(), "<server.connected>")
	}
	rig.Until(t, "the stream is open", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return seen.Len() > 0
	})
	return events
}

func TestARunningCommandsOutputIsLive(t *testing.T) {
	t.Parallel()
	const key = "sk-live-0123456789"
	site := rig.New(t)
	site.Config["providers"] = rig.Object{"test": rig.Object{"settings": rig.Object{"baseURL": site.Model.URL, "apiKey": key}}}
	// The key is whole only once the colours are gone and the second half has come.
	command := `printf 'one\n\033[31m` + key[:4] + `\033[0m` + key[4:12] + `'; ` + untilFile("more") +
		`; echo ` + key[12:] + `; ` + untilFile("end") + `; exit 3`
	site.Model.Expect(rig.Shell(command), scripted.Say("Done."))
	site.Serve()
	events := shellEvents(t, site)
	s := site.NewSession()
	s.Prompt("Go.")

	id := awaitOutput(t, s, "one\n")
	rig.Until(t, "the command is listed", func() bool {
		return site.Call(http.StatusOK, "GET", "/api/shell", nil).Get("data.#.id").Raw == `["`+id+`"]`
	})
	site.Write("more", "")
	const whole = "one\n[redacted]\n"
	awaitOutput(t, s, whole)
	page := func(query string) string {
		return site.Call(http.StatusOK, "GET", "/api/shell/"+id+"/output"+query, nil).Get("data.[output,cursor,size]").Raw
	}
	rig.Equal(t, "a page", page("?cursor=1&limit=4"), `["ne\n[",5,15]`)
	rig.Equal(t, "the size", page("?cursor=9007199254740991"), `["",15,15]`)
	rig.Until(t, "the output has come as events", func() bool { return events() == "<shell.created>"+whole })

	site.Write("end", "")
	s.AwaitHistory("user: Go. | shell completed | Done. | succeeded")
	rig.Until(t, "the end has come", func() bool { return events() == "<shell.created>"+whole+"<shell.exited3>" })
	rig.Equal(t, "a page afterwards", page("?cursor=4"), `["[redacted]\n",15,15]`)
	rig.Equal(t, "the shell", site.Call(http.StatusOK, "GET", "/api/shell/"+id, nil).Get("data.[status,exit]").Raw, `["exited",3]`)
	rig.Equal(t, "journaled outputs", s.Count("tool.output"), 0)
	for _, unknown := range []string{"sh_1", "sh_0" + id[3:], id + "x"} {
		site.Call(http.StatusNotFound, "GET", "/api/shell/"+unknown+"/output", nil)
	}
}

func TestARunShowsOutputLiveAndOnce(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"text", "json"} {
		site := rig.New(t)
		site.Model.Expect(rig.Shell(`echo step $((1+1)); `+untilFile("end")+`; echo step $((1+2))`), scripted.Say("Done."))
		run := site.Troupe("run", "--format", format, "Go.")
		rig.Until(t, "the first line is shown", func() bool { return strings.Contains(run.Stdout()+run.Stderr(), "step 2") })
		site.Write("end", "")
		run.Exits(0)
		if format == "json" {
			for line := range strings.Lines(run.Stdout()) {
				rig.Equal(t, "the validity of "+line, gjson.Valid(line), true)
			}
			rig.Equal(t, "the live output", gjson.Get(run.Stdout(), `..#(type=="output").text`).Str, "step 2\n")
			continue
		}
		_, output, _ := strings.Cut(run.Stderr(), "\n  ")
		rig.Equal(t, "the output", output, "step 2\n  step 3\n")
	}
}

func TestOutputIsLiveAfterAReattach(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	site.UseSingleNode("a command outlives its host only on the same node")
	site.Model.Expect(rig.Shell("echo one; "+untilFile("more")+"; echo two; "+untilFile("end")), scripted.Say("Done."))
	host := site.Serve()
	s := site.NewSession()
	s.Prompt("Go.")
	id := awaitOutput(t, s, "one\n")
	host.Kill()

	site.Serve()
	rig.Equal(t, "the shell's id", awaitOutput(t, s, "one\n"), id)
	events := shellEvents(t, site)
	site.Write("more", "")
	rig.Until(t, "the new output has come", func() bool { return strings.HasSuffix(events(), "two\n") })
	awaitOutput(t, s, "one\ntwo\n")
	site.Write("end", "")
	s.AwaitHistory("user: Go. | shell completed | Done. | succeeded")
}
