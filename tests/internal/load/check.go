package load

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Evidence is what the clients saw and what the host holds when a load has finished.
type Evidence struct {
	sessions []*record
	// effects has a prompt's id each time its tool call started, and "+" and the id
	// each time the call showed that it was still running.
	effects []string
	// durable is [Load.Durable].
	durable      bool
	keeperDeaths []span
}

type record struct {
	id string
	// What the client saw at the time.
	acknowledged, followed []string
	// What the last host has.
	replayed          []string
	journal, messages []gjson.Result
	// copies has the journal as each node of a cluster gives it.
	copies [][]gjson.Result
}

// Problems returns each violation of the lifecycle's rules.
func (e Evidence) Problems() (problems []string) {
	ran := map[string]bool{}
	latest := map[string]string{} // the call that each session began last
	for _, line := range e.effects {
		id, later := strings.CutPrefix(line, "+")
		session := id[:strings.LastIndex(id, "_")+1]
		switch {
		case later && latest[session] != id:
			problems = append(problems, "two tools at once: "+id+" and "+latest[session])
		case later:
		case ran[id]:
			problems = append(problems, "effect repeated: "+id)
		default:
			ran[id] = true
			latest[session] = id
		}
	}
	for _, r := range e.sessions {
		found := slices.Concat(r.promptProblems(), r.callProblems(ran), r.executionProblems(), r.logProblems())
		if e.durable {
			found = slices.Concat(found, r.unknownProblems(e.keeperDeaths), r.jobProblems(e.keeperDeaths))
		}
		for _, problem := range found {
			problems = append(problems, r.id+": "+problem)
		}
	}
	return problems
}

func (r *record) promptProblems() (problems []string) {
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

func (r *record) callProblems(ran map[string]bool) (problems []string) {
	for _, m := range r.messages {
		for _, call := range m.Get(`content.#(type=="tool")#.state`).Array() {
			switch call.Get("status").Str {
			case "error":
			case "completed":
				problems = append(problems, resultProblems(call, ran)...)
			default:
				problems = append(problems, "call not settled: "+call.Raw)
			}
		}
	}
	return problems
}

// idOf returns the id in a call's command, as the file of effects has it.
func idOf(call gjson.Result) string { return strings.Fields(call.Get("input.command").Str)[1] }

// resultProblems checks a call that has completed.
func resultProblems(call gjson.Result, ran map[string]bool) []string {
	if !strings.HasPrefix(call.Get("input.command").Str, "echo ") {
		return nil // It is not from [Script], so the test checks it.
	}
	id := idOf(call)
	switch {
	case strings.HasPrefix(id, jobPrefix):
		return nil // Its end is told later.
	case !ran[id]:
		return []string{"effect missing: " + id}
	case !strings.Contains(call.Get("input.command").Str, "echo begun"):
		return nil
	case call.Get("content.0.text").Str != outputOf(id) || call.Get("metadata.exit").Raw != fmt.Sprint(exitCodeOf(id)):
		return []string{"wrong result: " + call.Raw}
	}
	return nil
}

func (r *record) executionProblems() (problems []string) {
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

func (r *record) logProblems() (problems []string) {
	for i, event := range r.journal {
		if event.Get("seq").Int() != int64(i) {
			problems = append(problems, fmt.Sprintf("journal out of sequence: event %d is %s", i, event.Raw))
			break
		}
	}
	for _, other := range r.copies {
		if !slices.EqualFunc(other, r.journal, func(a, b gjson.Result) bool { return a.Raw == b.Raw }) {
			problems = append(problems, fmt.Sprintf("nodes differ on the journal:\n%s\n%s", r.journal, other))
		}
	}
	for i, event := range r.followed {
		if i >= len(r.replayed) || event != r.replayed[i] {
			return append(problems, fmt.Sprintf("followed log differs: event %d is %s", i, event))
		}
	}
	// Only a title may come after a session is idle.
	for _, event := range r.replayed[len(r.followed):] {
		if kind := gjson.Get(event, "type").Str; kind != "session.renamed" {
			return append(problems, "followed log differs: it lacks "+event)
		}
	}
	return problems
}

// Summary counts the sessions, prompts, effects and recoveries, for the test's log.
func (e Evidence) Summary() string {
	counts := map[string]int{"sessions": len(e.sessions)}
	for _, line := range e.effects {
		if line[0] != '+' {
			counts["effects"]++
		}
	}
	for _, r := range e.sessions {
		counts["prompts"] += len(r.acknowledged)
		for _, event := range r.journal {
			switch kind := event.Get("type").Str; kind {
			case "recovered", "cancelled":
				counts[kind]++
			case "tool.started":
				counts["commands"]++
			case "held":
				counts[event.Get("data.state").Str]++
			}
		}
	}
	return fmt.Sprint(counts)
}
