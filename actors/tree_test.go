package actors

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

func TestAModelThatAlwaysDelegatesIsBoundedByDefault(t *testing.T) {
	w := startWith(t, func(r *scripted.Request) scripted.Reply {
		if r.Step() > 0 {
			return scripted.Say("done")
		}
		var more []scripted.Call
		for i := range 16 {
			more = append(more, delegate(fmt.Sprint("task ", i)))
		}
		return scripted.Run(more...)
	}, nesting(""))
	c := w.chat().prompt("go").wait()
	equal(t, c.status().Info.Outcome, session.Succeeded)
	limit := w.parts.Config.Limits.TreeSubagents
	equal(t, len(w.list(ListQuery{Limit: 2 * limit})), 1+limit)
}

func TestSubagentsShareTheStepsOfTheirPrompt(t *testing.T) {
	var effects atomic.Int32
	w := startWith(t, func(r *scripted.Request) scripted.Reply {
		switch r.Prompt() {
		case "go":
			return scripted.Run(delegate("one"), delegate("two"))
		case "enough":
			return scripted.Say("done")
		}
		return scripted.Run(effect(fmt.Sprint(effects.Add(1))))
	}, configured(`"limits":{"tree_steps":10}`))
	c := w.chat().prompt("go").wait()
	equal(t, len(w.requests.all()), 10)
	contains(t, c.results()[0], "limits.tree_steps")
	equal(t, c.status().Info.Outcome, session.Failed)

	// A person's prompt has totals of its own, in a subagent's session too.
	equal(t, c.child("one").turn("enough").status().Info.Outcome, session.Succeeded)
	equal(t, c.turn("enough").status().Info.Outcome, session.Succeeded)
}

func TestJobsHaveATotal(t *testing.T) {
	background := func(name string) scripted.Call {
		return scripted.Use("shell", map[string]any{"command": "echo $$ > " + name + "; exec sleep 600", "background": true})
	}
	w := start(t, script{
		"go":   calls(background("first"), shell("sleep 600 & echo $! > second"), background("third"), shell("sleep 600 & echo $! > fourth")),
		"more": calls(background("fifth")),
	}, configured(`"limits":{"tree_jobs":2}`))
	c := w.chat().turn("go")
	results := c.results()
	contains(t, results[2], "limits.tree_jobs")
	contains(t, results[3], "were stopped")
	equal(t, len(c.status().Background), 2)
	equal(t, alive(w.pidIn("second")), true)
	equal(t, alive(w.pidIn("fourth")), false)

	// The next prompt cannot add to those that still run.
	equal(t, len(c.turn("more").status().Background), 2)
	equal(t, strings.Count(c.text(), "shell!"), 2)
}

func TestTheJobsOfSubagentsCountAtTheRoot(t *testing.T) {
	leave := calls(shell("sleep 600 &"))
	w := start(t, script{"go": calls(delegate("one"), delegate("two")), "one": leave, "two": leave}, configured(`"limits":{"tree_jobs":1}`))
	w.chat().turn("go")
	jobs, err := w.Jobs(w.ctx, "")
	must(t, err)
	equal(t, len(jobs), 1)
}
