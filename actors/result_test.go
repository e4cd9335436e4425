package actors

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"image"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/plugin"
	"github.com/troupe/troupe/scripted"
)

func reading(path string) scripted.Call { return scripted.Use("read", map[string]any{"path": path}) }

var sentImage = regexp.MustCompile(`data:image/\w+;base64,([^"]*)`)

// sentImages returns the sizes of the images in the last request.
func (w *world) sentImages() (sizes []string) {
	w.t.Helper()
	for _, match := range sentImage.FindAllSubmatch(w.lastRequest().Body, -1) {
		config, _, err := image.DecodeConfig(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(match[1])))
		must(w.t, err)
		sizes = append(sizes, fmt.Sprintf("%dx%d", config.Width, config.Height))
	}
	return sizes
}

func TestAResultsImageOutlastsItsFileAndItsSession(t *testing.T) {
	w := start(t, script{"look": calls(reading("shot"))})
	w.write("shot", string(largePNG))
	c := w.chat().turn("look")
	equal(t, w.sentImages(), []string{"300x300"})
	for e, err := range (streams{w.Host}).Log(w.ctx, c.id, LogQuery{}) {
		must(t, err)
		if settled, ok := e.Data.(session.ToolSettled); ok {
			equal(t, len(settled.Result.Files[0].Data), 0)
		}
	}
	equal(t, bytes.Equal(only[session.ToolSettled](c.log())[0].Result.Files[0].Data, largePNG), true)
	equal(t, bytes.Equal(c.messages()[1].Parts[0].Result.Files[0].Data, largePNG), true)

	fork := c.fork("")
	must(t, w.Delete(w.ctx, c.id))
	must(t, os.Remove(filepath.Join(w.dir, "shot")))
	w.crash()
	fork.turn("again")
	contains(t, string(w.lastRequest().Body), dataURI(largePNG))
	equal(t, w.parts.BytesInFlight.Held(), 0)
}

func TestImagesAreFittedOnEveryWayIn(t *testing.T) {
	tall := noisyPNG(40, 9000)
	w := start(t, script{"look": calls(reading("tall"), reading("damaged"))})

	c := w.chat()
	prompt := Prompt{ID: "msg_1", Text: "hi", Files: []session.File{{URI: dataURI(tall)}}}
	must(t, errOf(c.send(prompt)))
	c.wait()
	must(t, errOf(c.send(prompt)))
	equal(t, len(c.wait().messages()), 3) // The retry is recognised.
	equal(t, w.sentImages(), []string{"9x2000"})
	_, err := c.send(Prompt{Files: []session.File{{Name: "cut.png", URI: dataURI(tall[:1000])}}})
	wantErr(t, err, session.ErrInvalid)
	contains(t, err.Error(), `"cut.png": it is a damaged`)
	endless := largePNG[:len(largePNG)-12]
	must(t, errOf(c.send(Prompt{Text: "hi", Files: []session.File{{URI: dataURI(endless)}}})))
	c.wait()
	equal(t, w.sentImages(), []string{"9x2000", "300x300"})

	imported := chat{w, "ses_imported"}
	messages := exported(2)
	messages[0].Input.Files = []session.File{{MIME: "image/jpeg", Data: tall}}
	must(t, imported.importing(messages))
	imported.turn("again")
	equal(t, w.sentImages(), []string{"9x2000"})

	w.dir = t.TempDir()
	w.write("opencode.json", `{"media":{"image":{"max_height":900}}}`)
	w.write("tall", string(tall))
	w.write("damaged", string(largePNG[:1000]))
	w.chat().turn("look")
	equal(t, w.sentImages(), []string{"4x900"})
	contains(t, w.lastRequest().Results()[0], "scaled down from 40 × 9000 to 4 × 900")
	contains(t, w.lastRequest().Results()[1], "not shown: it is a damaged")
}

func TestHooksKeepAResultsImage(t *testing.T) {
	var seen recorder[string]
	w := start(t, script{"look": calls(reading("shot"))}, withHooks(
		on(func(e *plugin.ToolAfter) { seen.add(e.Result.Content[1].MediaType) }),
		on(func(e *plugin.SessionContext) { e.System = nil })))
	w.write("shot", string(largePNG))
	w.chat().turn("look")
	equal(t, seen.all(), []string{"image/png"})
	equal(t, w.sentImages(), []string{"300x300"})
}

func TestARequestHoldsOnlyTheLatestImages(t *testing.T) {
	for name, hooks := range map[string]option{"cached": func(*world) {}, "hooked": withHooks(on(func(*plugin.SessionContext) {}))} {
		t.Run(name, func(t *testing.T) {
			w := start(t, nil, hooks)
			c := w.chat()
			for width := 1; width <= 2; width++ {
				files := make([]session.File, 60)
				for i := range files {
					files[i].URI = dataURI(noisyPNG(width, 1))
				}
				must(t, errOf(c.send(Prompt{Files: files})))
				c.wait()
			}
			equal(t, strings.Join(w.sentImages(), ""), strings.Repeat("2x1", 60))
			before := w.lastRequest().Messages
			w.restart()
			c.turn("again")
			equal(t, w.lastRequest().Messages[1].Text, before[1].Text)
			equal(t, len(w.sentImages()), 60)
		})
	}
}

var keptPath = regexp.MustCompile(`/\S+\.txt`)

func TestLongOutputIsKeptUntilItsSessionIsDeleted(t *testing.T) {
	const secret = "sk-0123456789abcdef"
	t.Setenv("GROQ_API_KEY", secret)
	filler := strings.Repeat("filler\n", 50_000)
	long := filler + "needle " + secret + "\n" + filler
	own := Tool{Name: "own", Run: func(context.Context, ToolCall) (string, error) { return long, nil }}
	delegate := scripted.Use("subagent", map[string]any{"agent": "general", "description": "d", "prompt": "ramble"})
	first := map[string]scripted.Call{"shell": shell("cat long"), "own": use("own"), "subagent": delegate}
	w := startWith(t, func(r *scripted.Request) scripted.Reply {
		switch {
		case r.Prompt() == "ramble":
			return scripted.Say(long)
		case r.Step() == 0:
			return scripted.Run(first[r.Prompt()])
		case r.Step() == 1:
			return scripted.Run(scripted.Use("grep", map[string]any{"pattern": "needle", "path": keptPath.FindString(r.Results()[0])}))
		}
		return scripted.Say("done")
	}, withTools(own))
	w.write("long", long)
	for name := range first {
		c := w.chat().turn(name)
		found := w.lastRequest().Results()[0]
		contains(t, found, "Line 50001: needle [redacted]")
		path := keptPath.FindString(found)
		kept, err := os.ReadFile(path)
		must(t, err)
		equal(t, string(kept) == strings.Replace(long, secret, "[redacted]", 1), true)
		must(t, w.Delete(w.ctx, c.id))
		wantErr(t, errOf(os.Stat(filepath.Dir(path))), os.ErrNotExist)
	}
}

func TestSubagentsAndForksReadKeptOutput(t *testing.T) {
	var found recorder[string]
	w := startWith(t, func(r *scripted.Request) scripted.Reply {
		switch {
		case r.Prompt() == "make" && r.Step() == 0:
			return scripted.Run(shell("seq 50000"))
		case r.Prompt() == "make" && r.Step() == 1:
			path := keptPath.FindString(r.Results()[0])
			return scripted.Run(scripted.Use("subagent", map[string]any{"agent": "explore", "description": "d", "prompt": path}))
		case r.Prompt() == "make":
		case r.Step() == 0:
			return scripted.Run(scripted.Use("grep", map[string]any{"pattern": "^25000$", "path": keptPath.FindString(r.Prompt())}))
		default:
			found.add(r.Results()[0])
		}
		return scripted.Say("done")
	})
	c := w.chat().turn("make")
	c.fork("").turn(keptPath.FindString(found.all()[0]))
	equal(t, len(found.all()), 2)
	for _, result := range found.all() {
		contains(t, result, "Line 25000: 25000")
	}
}

func TestAFamilyReadsItsKeptOutputAndAStrangerDoesNot(t *testing.T) {
	var found recorder[string]
	delegate := func(prompt string) scripted.Reply {
		return scripted.Run(scripted.Use("subagent", map[string]any{"agent": "general", "description": "d", "prompt": prompt}))
	}
	search := func(text string) scripted.Reply {
		return scripted.Run(scripted.Use("grep", map[string]any{"pattern": "^25000$", "path": keptPath.FindString(text)}))
	}
	w := startWith(t, func(r *scripted.Request) scripted.Reply {
		switch fmt.Sprint(r.Prompt(), r.Step()) {
		case "lead0":
			return delegate("make")
		case "make0":
			return scripted.Run(shell("seq 50000"))
		case "make1":
			return scripted.Say(keptPath.FindString(r.Results()[0]))
		case "lead1":
			return search(r.Results()[0])
		case "lead2":
			found.add(r.Results()[0])
			return delegate(keptPath.FindString(r.Results()[0]))
		case "lead3":
			return scripted.Say("done")
		}
		if r.Step() == 0 {
			return search(r.Prompt())
		}
		found.add(r.Results()[0])
		return scripted.Say("done")
	})
	c := w.chat().turn("lead")
	path := keptPath.FindString(found.all()[0])
	c.fork("").turn(path)
	equal(t, len(found.all()), 3) // The parent, a sibling and the parent's fork have searched it.
	for _, result := range found.all() {
		contains(t, result, "Line 25000: 25000")
	}
	contains(t, w.chat().turn(path).results()[0], "belongs to another session")
}
