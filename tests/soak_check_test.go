package tests

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/tests/internal/rig"
)

// evidence is what a soak leaves to be judged.
type evidence struct {
	sessions []*sessionRecord
	// effects has a prompt's id for each time that its call ran.
	effects []string
}

type sessionRecord struct {
	id string
	// What the client saw at the time.
	acknowledged, followed []string
	// What the last host has.
	replayed          []string
	journal, messages []gjson.Result
}

func (e evidence) problems() (problems []string) {
	ran := map[string]bool{}
	for _, id := range e.effects {
		if ran[id] {
			problems = append(problems, "effect repeated: "+id)
		}
		ran[id] = true
	}
	for _, r := range e.sessions {
		for _, problem := range slices.Concat(r.promptProblems(), r.callProblems(ran), r.executionProblems(), r.logProblems()) {
			problems = append(problems, r.id+": "+problem)
		}
	}
	return problems
}

func (r *sessionRecord) promptProblems() (problems []string) {
	copies := map[string]int{}
	for _, m := range r.messages {
		if m.Get("type").Str == "user" {
			copies[m.Get("id").Str]++
		}
	}
	for _, id := range r.acknowledged {
		if copies[id] == 0 {
			problems = append(problems, "prompt lost: "+id)
		}
	}
	for id, n := range copies {
		if n > 1 || !slices.Contains(r.acknowledged, id) {
			problems = append(problems, "prompt doubled: "+id)
		}
	}
	return problems
}

func (r *sessionRecord) callProblems(ran map[string]bool) (problems []string) {
	for _, m := range r.messages {
		for _, call := range m.Get(`content.#(type=="tool")#.state`).Array() {
			switch call.Get("status").Str {
			case "error":
			case "completed":
				if id := strings.Fields(call.Get("input.command").Str)[1]; !ran[id] {
					problems = append(problems, "effect missing: "+id)
				}
			default:
				problems = append(problems, "call not settled: "+call.Raw)
			}
		}
	}
	return problems
}

func (r *sessionRecord) executionProblems() (problems []string) {
	open, ended := "", 0
	for _, event := range r.journal {
		switch id := event.Get("data.execution").Str; event.Get("type").Str {
		case "execution.started":
			if open != "" {
				problems = append(problems, "execution never ended: "+open)
			}
			open = id
		case "execution.ended":
			if id != open {
				problems = append(problems, "execution ended twice: "+id)
			}
			open = ""
			ended++
		}
	}
	if open != "" {
		problems = append(problems, "execution never ended: "+open)
	}
	for _, m := range r.messages {
		if m.Get("type").Str == "idle" {
			ended--
		}
	}
	if ended != 0 {
		problems = append(problems, "idle messages do not match the executions")
	}
	return problems
}

func (r *sessionRecord) logProblems() (problems []string) {
	for i, event := range r.journal {
		if event.Get("seq").Int() != int64(i) {
			problems = append(problems, fmt.Sprintf("journal out of sequence: event %d is %s", i, event.Raw))
			break
		}
	}
	for i, event := range r.followed {
		if i >= len(r.replayed) || event != r.replayed[i] {
			return append(problems, fmt.Sprintf("followed log differs: event %d is %s", i, event))
		}
	}
	// Only a title may come after a session is at rest.
	for _, event := range r.replayed[len(r.followed):] {
		if kind := gjson.Get(event, "type").Str; kind != "session.renamed" {
			return append(problems, "followed log differs: it lacks "+event)
		}
	}
	return problems
}

// summary shows what the kills have hit.
func (e evidence) summary() string {
	counts := map[string]int{"sessions": len(e.sessions), "effects": len(e.effects)}
	for _, r := range e.sessions {
		counts["prompts"] += len(r.acknowledged)
		for _, event := range r.journal {
			switch kind := event.Get("type").Str; kind {
			case "recovered", "cancelled":
				counts[kind]++
			case "held":
				counts[event.Get("data.state").Str]++
			}
		}
	}
	return fmt.Sprint(counts)
}

func TestTheSoakNoticesEachFault(t *testing.T) {
	sound := func() evidence {
		return evidence{effects: []string{"msg_1"}, sessions: []*sessionRecord{{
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
	rig.Equal(t, "problems in a sound run", strings.Join(sound().problems(), "\n"), "")
	type record = sessionRecord
	for _, c := range []struct {
		problem string
		spoil   func(*evidence, *record)
	}{
		{"prompt lost", func(_ *evidence, r *record) { r.messages = r.messages[1:] }},
		{"prompt doubled", func(_ *evidence, r *record) { r.messages = append(r.messages, r.messages[0]) }},
		{"effect repeated", func(e *evidence, _ *record) { e.effects = append(e.effects, "msg_1") }},
		{"effect missing", func(e *evidence, _ *record) { e.effects = nil }},
		{"call not settled", func(_ *evidence, r *record) {
			r.messages[1] = gjson.Parse(strings.Replace(r.messages[1].Raw, "completed", "running", 1))
		}},
		{"execution never ended", func(_ *evidence, r *record) { r.journal = r.journal[:1] }},
		{"execution ended twice", func(_ *evidence, r *record) { r.journal = append(r.journal, r.journal[1]) }},
		{"idle messages", func(_ *evidence, r *record) { r.messages = r.messages[:2] }},
		{"journal out of sequence", func(_ *evidence, r *record) { r.journal = r.journal[1:] }},
		{"followed log differs", func(_ *evidence, r *record) { r.followed = []string{"1", "3"} }},
		{"followed log differs", func(_ *evidence, r *record) { r.followed = []string{"1", "2"} }},
		{"followed log differs", func(_ *evidence, r *record) { r.followed = []string{"1", "2", "3", "3"} }},
	} {
		e := sound()
		c.spoil(&e, e.sessions[0])
		rig.Contains(t, strings.Join(e.problems(), "\n"), c.problem)
	}
}
