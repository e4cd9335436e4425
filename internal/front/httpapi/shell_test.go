package httpapi

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/port"
)

func TestShellsAreALocationsJobs(t *testing.T) {
	r := newRig(t, "")
	id := r.create(`{"permissions":[{"action":"shell","resource":"*","effect":"allow"}]}`)
	r.turn(id, "background")
	r.shows("/api/shell", "data.#.[status,metadata.session]", fmt.Sprintf(`[["running",%q]]`, id))
	shell := get[[]protocol.Shell](r, "/api/shell")[0]
	equal(t, "has a file and a start", shell.File != "" && shell.Time.Started > 0, true)
	r.shows("/api/shell?location[directory]="+t.TempDir(), "data", "[]")
	r.call(200, "POST /api/session/"+id+"/interrupt?all=true", "")
	r.wait(id)
	r.shows("/api/shell", "data", "[]")
}

func TestAnInstructionPastTheHostsLimitIsTooLarge(t *testing.T) {
	r := newRig(t, "")
	id, text := r.create("{}"), strings.Repeat("x", port.MaxInstructionBytes-len(`[""]`))
	line := "PUT /api/experimental/session/" + id + "/instructions/entries/a"
	r.call(204, line, `{"value":[ "`+text+`" ]}`)
	over := `["x` + text + `"]`
	e := r.refused(413, protocol.TagEntryTooLarge, "limit", line, `{"value":`+over+`}`)
	equal(t, "sizes", []int{e.ActualBytes, e.MaxBytes}, []int{port.MaxInstructionBytes + 1, port.MaxInstructionBytes})
	equal(t, "the host refuses it too", r.host.Instruct(t.Context(), id, session.Instruction{Key: "a", Value: json.RawMessage(over)}) != nil, true)
}
