package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors"
)

func TestImportShowAndExport(t *testing.T) {
	isolate(t)
	const file = "../../internal/front/httpapi/testdata/transfer.json"
	dir := t.TempDir()
	expect(t, "session import "+file, exitFailure, "another directory")
	expect(t, "session import "+file+" --dir "+dir, 0, "Imported ses_moved, with 12 messages")
	expect(t, "session import "+file+" --dir "+dir, exitFailure, "exists")
	for _, text := range []string{"Fork of     ses_origin", "agent       → plan", "→ mock/m", "→ /SECRET/b", "Skill: Review", "› shell echo", "compaction  SECRET summary"} {
		expect(t, "session show ses_moved --messages 20", 0, text)
	}
	expect(t, "session log ses_moved", 0, "seeded")
	expect(t, "session export ses_moved --sanitize", 0, `"text": "[redacted:text:msg_1]"`)

	var export screen
	export.run(t.Context(), "session export ses_moved")
	whole, cut := filepath.Join(dir, "whole.json"), filepath.Join(dir, "cut.json")
	must(os.WriteFile(whole, []byte(export.String()), 0o600))
	head, _, _ := strings.Cut(export.String(), "msg_3")
	must(os.WriteFile(cut, []byte(head), 0o600))
	data := t.TempDir()
	expect(t, "session import --data "+data+" "+cut, exitFailure, "message 3: the JSON is cut short")
	expect(t, "session import --data "+data+" "+whole, 0, "with 12 messages")

	h, err := actors.Open(actors.Options{DataDir: data, Passive: true})
	must(err)
	_, err = h.StageRevert(t.Context(), "ses_moved", "msg_1", false)
	must(err)
	must(h.Close(t.Context()))
	expect(t, "session show ses_moved --data "+data, 0, "msg_1 and all after it are undone")
}
