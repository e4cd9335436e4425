package load

import (
	"fmt"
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

func TestTheChecksNoticeACommandThatDidNotSurvive(t *testing.T) {
	const id = "msg_1"
	sound := fmt.Sprintf(`[
		{"content":[{"type":"tool","state":{"status":"completed","input":{"command":"echo %[1]s ; echo begun"},
			"content":[{"text":%[2]q}],"metadata":{"exit":%[3]d}}}]},
		{"content":[{"type":"tool","state":{"status":"completed","input":{"command":"echo job_%[1]s ;"}}}]},
		{"type":"synthetic","text":%[4]q}]`,
		id, outputOf(id), exitCodeOf(id), fmt.Sprintf("It exited with code %d: echo job_%s ;\n\n%s", exitCodeOf(id), id, outputOf(id)))
	const unknown = `,{"seq":1,"time":20,"type":"held","data":{"state":"unknown"}}`
	for _, c := range []struct {
		problem, journal, old, new string
		keeperDeaths               []span
	}{
		{},
		{problem: "wrong result", old: `"text":"begun`, new: `"text":"`},
		{problem: "wrong result", old: `"exit":`, new: `"exit":1`},
		{problem: "wrong news", old: "with code ", new: "with code 1", keeperDeaths: []span{{0, 30}}},
		{problem: "wrong news", old: "synthetic", new: "system"},
		{old: "synthetic", new: "system", keeperDeaths: []span{{0, 30}}},
		{problem: "though the keeper lived", journal: unknown, keeperDeaths: []span{{1, 9}, {21, 30}}},
		{journal: unknown, keeperDeaths: []span{{15, 16}}},
		{problem: "turn failed", journal: `,{"seq":1,"type":"execution.ended","data":{"outcome":"failed"}}`},
	} {
		e := Evidence{effects: []string{id}, durable: true, keeperDeaths: c.keeperDeaths, sessions: []*record{{
			journal:  gjson.Parse(`[{"seq":0,"time":10,"type":"step.started"}` + c.journal + `]`).Array(),
			messages: gjson.Parse(strings.Replace(sound, c.old, c.new, 1)).Array(),
		}}}
		got := strings.Join(e.Problems(), "\n")
		if !strings.Contains(got, c.problem) || (got == "") != (c.problem == "") {
			t.Errorf("got %q, want %q", got, c.problem)
		}
	}
}
