package model

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
)

var (
	shot  = session.File{Name: "shot", MIME: "image/png", Data: []byte("png")}
	paper = session.File{Name: "paper", MIME: pdfType, Data: []byte("pdf")}
)

func showing(id string, files ...session.File) session.Part {
	return called(id, "read", argX, &session.Result{Output: []string{"here"}, Files: files})
}

func TestResultsCarryMediaInEachProtocolsForm(t *testing.T) {
	want := map[Protocol]map[string]string{
		Chat: {
			"messages.#.role":                     `["user","assistant","tool","tool","user"]`,
			"messages.2.content":                  "here",
			"messages.4.content.1.image_url.url":  "data:image/png;base64,cG5n",
			"messages.4.content.2.file.file_data": "data:application/pdf;base64,cGRm",
		},
		Messages: {
			"messages.2.content.0.content.#.type":        `["text","image","document"]`,
			"messages.2.content.0.content.1.source.data": "cG5n",
			"messages.2.content.1.content":               "here",
		},
		Responses: {
			"input.3.output.#.type":      `["input_text","input_image","input_file"]`,
			"input.3.output.1.image_url": "data:image/png;base64,cG5n",
			"input.4.output":             "here",
		},
	}
	step := assistant(showing("a", shot, paper), showing("b", session.File{URI: "https://example.com/a", MIME: "image/png"}))
	for protocol, fields := range want {
		p := newPeer(t, protocol, "p", "m")
		req, _ := p.step(t, &Prompt{}, user("go"), step)
		for path, want := range fields {
			if got := gjson.GetBytes(req.Body, path).String(); got != want {
				t.Errorf("protocol %d: %s is %q, want %q", protocol, path, got, want)
			}
		}
		p.NoImages, p.NoPDFs = true, true
		req, _ = p.step(t, &Prompt{}, user("go"), step)
		if strings.Count(req.Results()[0], "cannot read") != 2 || bytes.Contains(req.Body, []byte("base64")) {
			t.Errorf("a model that cannot see got %s", req.Body)
		}
	}
}

func TestAResultOfOnlyAnImageIsNotCalledEmpty(t *testing.T) {
	step := assistant(called("a", "shot", argX, &session.Result{Files: []session.File{shot}}))
	req, _ := newPeer(t, Chat, "p", "m").step(t, &Prompt{}, user("go"), step)
	if got := gjson.GetBytes(req.Body, "messages.2.content").Str; got != onlyFiles {
		t.Errorf("got %q", got)
	}
}

func TestTheOldestMediaMakeRoom(t *testing.T) {
	tests := []struct {
		limit MediaLoad
		file  session.File
		// steps has the number of files in each step, and sent the number in the request after it.
		steps, sent string
	}{
		{MediaLoad{Files: 4}, shot, "11111111", "12342342"},
		{MediaLoad{Files: 4}, shot, "2361", "2342"},
		{MediaLoad{PDFs: 2}, shot, "111", "123"},
		{MediaLoad{PDFs: 2}, paper, "111", "121"},
		{MediaLoad{Bytes: 8}, shot, "111", "121"},
		{MediaLoad{Bytes: 3}, shot, "1", "0"},
	}
	for _, tt := range tests {
		c := NewClient().NewConversation(&Endpoint{Protocol: Responses, Quirks: Quirks{MaxMedia: tt.limit}})
		var history []session.Message
		var sent strings.Builder
		total := 0
		for i, n := range tt.steps {
			var files []session.File
			for range n - '0' {
				files = append(files, tt.file)
				total++
			}
			history = append(history, assistant(showing(fmt.Sprint("c", i), files...)))
			c.Add(history[i])
			if c.Overfull() {
				c.Set(history)
			}
			found := regexp.MustCompile(`base64|left out|too large`).FindAllString(string(c.history.bytes), -1)
			shown := strings.Count(strings.Join(found, ""), "base64")
			if c.Overfull() || len(found) != total || c.mediaTokens != shown*imageTokens || (shown > 0 && found[total-1] != "base64") {
				t.Errorf("%+v, step %d: got %q and %d tokens", tt.limit, i, found, c.mediaTokens)
			}
			fmt.Fprint(&sent, shown)
		}
		if sent.String() != tt.sent {
			t.Errorf("%+v with the steps %s: sent %s, want %s", tt.limit, tt.steps, sent.String(), tt.sent)
		}
	}
}
