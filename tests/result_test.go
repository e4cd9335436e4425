package tests

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"image"
	"image/png"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestAResultsImageReachesClientsAndSurvivesAnExport(t *testing.T) {
	pixels := image.NewNRGBA(image.Rect(0, 0, 400, 400)) // It is more than one append may hold.
	_, _ = rand.NewChaCha8([32]byte{}).Read(pixels.Pix)
	var file bytes.Buffer
	rig.Must(t, png.Encode(&file, pixels))
	uri := "data:image/png;base64," + base64.StdEncoding.EncodeToString(file.Bytes())
	wantImage := func(where, text string) {
		t.Helper()
		if !strings.Contains(text, `"`+uri+`"`) {
			t.Errorf("%s lacks the image: %.1000s", where, text)
		}
	}

	site := newSite(t)
	site.Write("shot.jpg", file.String())
	site.Model.Expect(scripted.Run(scripted.Use("read", rig.Object{"path": "shot.jpg"})), scripted.Say("Seen."), scripted.Say("Still."))
	site.Serve()
	s := site.NewSession()
	s.Prompt("Look.")
	wantImage("the request", string(site.Model.Await(2).Body))
	s.Await("idle")
	wantImage("the transcript", s.Messages().Raw)
	var log strings.Builder
	for _, event := range s.Log() {
		log.WriteString(event.Get(`data.content.#(type=="file").uri`).Raw)
	}
	wantImage("the log", log.String())

	var exported rig.Object
	rig.Must(t, json.Unmarshal([]byte(site.Call(200, "GET", "/api/experimental/session/"+s.ID+"/export", nil).Get("data").Raw), &exported))
	s.Call(204, "DELETE", "", nil)
	site.Call(200, "POST", "/api/experimental/session/import", exported)
	s.Prompt("And now?")
	wantImage("the request after an import", string(site.Model.Await(3).Body))
	s.Await("idle")
}
