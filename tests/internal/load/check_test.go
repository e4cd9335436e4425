package load

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/tests/internal/rig"
)

func TestTheChecksNoticeEachFault(t *testing.T) {
	clean := func() Evidence {
		return Evidence{effects: []string{"msg_1", "msg_other_1", "+msg_1"}, sessions: []*record{{
			acknowledged: []string{"msg_1"},
			followed:     []string{"1", "2", "3"},
			replayed:     []string{"1", "2", "3"},
			journal: gjson.Parse(`[{"seq":0,"type":"execution.started","data":{"execution":"x"}},
				{"seq":1,"type":"execution.ended","data":{"execution":"x"}}]`).Array(),
			messages: gjson.Parse(`[{"type":"user","id":"msg_1"},
				{"content":[{"type":"tool","state":{"status":"completed","input":{"command":"echo msg_1"}}}]},
				{"type":"idle"}]`).Array(),
		}}}
	}
	rig.Equal(t, "problems in a sound run", strings.Join(clean().Problems(), "\n"), "")
	for _, c := range []struct {
		problem string
		corrupt func(*Evidence, *record)
	}{
		{"prompt lost", func(_ *Evidence, r *record) { r.messages = r.messages[1:] }},
		{"prompt doubled", func(_ *Evidence, r *record) { r.messages = append(r.messages, r.messages[0]) }},
		{"effect repeated", func(e *Evidence, _ *record) { e.effects = append(e.effects, "msg_1") }},
		{"two tools at once", func(e *Evidence, _ *record) { e.effects = append(e.effects, "msg_2", "+msg_1") }},
		{"nodes differ", func(_ *Evidence, r *record) { r.copies = [][]gjson.Result{r.journal, r.journal[:1]} }},
		{"effect missing", func(e *Evidence, _ *record) { e.effects = nil }},
		{"call not settled", func(_ *Evidence, r *record) {
			r.messages[1] = gjson.Parse(strings.Replace(r.messages[1].Raw, "completed", "running", 1))
		}},
		{"execution never ended", func(_ *Evidence, r *record) { r.journal = r.journal[:1] }},
		{"execution ended twice", func(_ *Evidence, r *record) { r.journal = append(r.journal, r.journal[1]) }},
		{"idle messages", func(_ *Evidence, r *record) { r.messages = r.messages[:2] }},
		{"journal out of sequence", func(_ *Evidence, r *record) { r.journal = r.journal[1:] }},
		{"followed log differs", func(_ *Evidence, r *record) { r.followed = []string{"1", "3"} }},
		{"followed log differs", func(_ *Evidence, r *record) { r.followed = []string{"1", "2"} }},
		{"followed log differs", func(_ *Evidence, r *record) { r.followed = []string{"1", "2", "3", "3"} }},
	} {
		e := clean()
		c.corrupt(&e, e.sessions[0])
		rig.Contains(t, strings.Join(e.Problems(), "\n"), c.problem)
	}
}
