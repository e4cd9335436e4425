package load

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A span is a stretch of time, in Unix milliseconds.
type span struct{ from, to int64 }

func (s span) overlapsAny(others []span) bool {
	return slices.ContainsFunc(others, func(o span) bool { return s.from <= o.to && o.from <= s.to })
}

// unknownProblems finds each outcome in doubt whose step has not seen the keeper die, and
// each turn that has failed for another cause than a session that is held.
func (r *record) unknownProblems(keeperDeaths []span) (problems []string) {
	var stepStarted int64
	failures := 0
	for _, event := range r.journal {
		at := event.Get("time").Int()
		switch event.Get("type").Str {
		case "step.started":
			stepStarted = at
		case "held":
			failures--
			if event.Get("data.state").Str == "unknown" && !(span{stepStarted, at}).overlapsAny(keeperDeaths) {
				problems = append(problems, "unknown, though the keeper lived: "+event.Raw)
			}
		case "execution.ended":
			if event.Get("data.outcome").Str == "failed" {
				failures++
			}
		}
	}
	if failures > 0 {
		problems = append(problems, fmt.Sprintf("turn failed: %s", r.journal))
	}
	return problems
}

// jobProblems checks that the model is told once how each job has ended. A job may be lost
// with the keeper, and a quarantine ends it.
func (r *record) jobProblems(keeperDeaths []span) (problems []string) {
	if len(r.journal) == 0 {
		return nil
	}
	life := span{r.journal[0].Get("time").Int(), r.journal[len(r.journal)-1].Get("time").Int()}
	mayBeLost := life.overlapsAny(keeperDeaths) || slices.ContainsFunc(r.journal, func(event gjson.Result) bool {
		return event.Get("data.state").Str == "quarantined"
	})
	for _, m := range r.messages {
		for _, call := range m.Get(`content.#(state.status=="completed")#.state`).Array() {
			id, isJob := strings.CutPrefix(idOf(call), jobPrefix)
			if !isJob {
				continue
			}
			news := r.newsOf(jobPrefix + id)
			whole := len(news) == 1 && strings.HasSuffix(news[0], outputOf(id)) &&
				strings.Contains(news[0], fmt.Sprintf("exited with code %d:", exitCodeOf(id)))
			lost := len(news) == 0 || (len(news) == 1 && !strings.Contains(news[0], "exited with code"))
			if !whole && (!lost || !mayBeLost) {
				problems = append(problems, fmt.Sprintf("wrong news of the job %s: %q", id, news))
			}
		}
	}
	return problems
}

func (r *record) newsOf(effect string) (news []string) {
	for _, m := range r.messages {
		if text := m.Get("text").Str; m.Get("type").Str == "synthetic" && strings.Contains(text, "echo "+effect+" ") {
			news = append(news, text)
		}
	}
	return news
}
