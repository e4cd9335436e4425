// Package report formats a host's sessions, budgets and nodes for a terminal.
// Everything that it returns has been through [term.Clean].
package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/term"
)

const (
	// lineWidth bounds a summary: a title, a command or a message.
	lineWidth  = 100
	labelWidth = 12
	timeLayout = "2006-01-02 15:04:05"
)

// Status says where a session stands, why, and what to do next.
func Status(st session.Status, style term.Style) string {
	var b strings.Builder
	row := func(label, text string) {
		if text != "" {
			text = strings.ReplaceAll(text, "\n", "\n"+strings.Repeat(" ", labelWidth))
			fmt.Fprintf(&b, "%s%s\n", style.Dim(fmt.Sprintf("%-*s", labelWidth, label)), text)
		}
	}
	row("Session", term.Clean(st.Info.ID))
	row("Title", term.Line(st.Info.Title, lineWidth))
	row("Parent", term.Clean(st.Info.Parent))
	if fork := st.Info.Fork; fork != nil {
		row("Fork of", term.Clean(fork.Session))
	}
	row("Directory", term.Clean(st.Info.Directory))
	row("Agent", term.Line(st.Info.Agent, lineWidth))
	if st.Info.Model != (session.ModelRef{}) {
		row("Model", term.Clean(st.Info.Model.String()))
	}
	row("Updated", st.Info.Updated.Time().Format(timeLayout))
	total := cmp.Or(st.Total, st.Info.Usage)
	if total == st.Info.Usage {
		row("Usage", usage(total))
	} else {
		row("Usage", usage(total)+", with its subagents")
	}
	row("Node", term.Clean(st.Node))
	row("State", state(st, style))
	row("Reason", term.Clean(st.Reason))
	row("Next", term.Clean(st.Next))
	if st.Parked > 0 {
		row("Inbox", fmt.Sprintf("%d queued, of which %d will not run until a resume or a new prompt", st.Pending, st.Parked))
	} else if st.Pending > 0 {
		row("Inbox", fmt.Sprintf("%d queued", st.Pending))
	}
	if r := st.Receipt; r != nil {
		row("Receipt", "Interrupted at "+r.Requested.Time().Format(timeLayout)+".\n"+Receipt(*r))
	}
	if st.Info.Revert != nil {
		row("Revert", revert(*st.Info.Revert))
	}
	row("Subagents", term.Clean(strings.Join(st.Subagents, "\n")))
	for _, r := range st.Requests {
		name := r.ID
		if r.Session != st.Info.ID {
			name += ", from the subagent " + r.Session
		}
		row("Request", term.Clean(name)+"\n"+Request(r))
	}
	for _, job := range st.Background {
		row("Background", term.Line(job.Command, lineWidth))
	}
	return b.String()
}

func revert(r session.Revert) string {
	lines := []string{term.Clean(r.Message) + " and all after it are undone. The next prompt makes that final."}
	for _, f := range r.Files {
		lines = append(lines, fmt.Sprintf("%s +%d -%d", term.Line(f.File, lineWidth), f.Additions, f.Deletions))
	}
	if r.Unlisted > 0 {
		lines = append(lines, fmt.Sprintf("%d more files were put back.", r.Unlisted))
	}
	for _, u := range r.Unrestored {
		lines = append(lines, fmt.Sprintf("Not put back: %s (%s)", term.Line(u.Name, lineWidth), term.Clean(u.Reason)))
	}
	return strings.Join(lines, "\n")
}

func state(st session.Status, style term.Style) string {
	text := term.Clean(string(st.State))
	switch {
	case st.Stuck:
		return style.Bad(text + " (stuck)")
	case st.State == session.Unknown || st.State == session.Quarantined:
		return style.Bad(text)
	case st.State.Busy():
		return style.Warn(text)
	}
	return style.Good(text)
}

func usage(u session.Usage) string {
	if u == (session.Usage{}) {
		return ""
	}
	text := fmt.Sprintf("%d tokens in, %d out", u.Input+u.CacheRead+u.CacheWrite, u.Output+u.Reasoning)
	if u.Cost > 0 {
		text += fmt.Sprintf(", $%.4f", u.Cost)
	}
	return text
}

// Receipt says what a cancel stopped and what it left, one sentence per line.
func Receipt(r session.Receipt) string {
	lines := []string{fmt.Sprintf("The work stopped after %v.", time.Duration(r.Joined-r.Requested)*time.Millisecond)}
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	if r.Stream {
		add("Cut the model's stream.")
	}
	for _, c := range r.Stopped {
		add("Stopped the %s call %s.", c.Tool, c.ID)
	}
	for _, c := range r.Skipped {
		add("Skipped the %s call %s, which had not started.", c.Tool, c.ID)
	}
	if r.Processes > 0 {
		add("Ended %s, %d by SIGKILL.", term.Count(r.Processes, "process"), r.Killed)
	}
	if r.Prompts > 0 {
		add("Stopped %s in preparation.", term.Count(r.Prompts, "prompt"))
	}
	if r.Parked > 0 {
		add("Left %s queued. Resume the session or send a prompt to go on.", term.Count(r.Parked, "prompt"))
	}
	if r.Dropped > 0 {
		add("Dropped %s.", term.Count(r.Dropped, "prompt"))
	}
	for _, job := range r.Background {
		add("Left in the background: %s", term.Line(job.Command, lineWidth))
	}
	for _, child := range r.Subagents {
		add("Left in the background: the subagent %s", child)
	}
	return term.Clean(strings.Join(lines, "\n"))
}

// Request says what a call needs. Nothing is cut: a person must see all that
// they approve.
func Request(r session.Request) string {
	if len(r.Questions) > 0 {
		questions := make([]string, len(r.Questions))
		for i, q := range r.Questions {
			questions[i] = Question(q)
		}
		return strings.Join(questions, "\n")
	}
	lines := append([]string{"Allow " + r.Action + "?"}, details(r)...)
	// Clean would drop a carriage return, which a shell takes for part of a word.
	return term.Clean(strings.NewReplacer("\n", "\n  ", "\r", "␍").Replace(strings.Join(lines, "\n")))
}

// details returns what an approval is for. The notes come last,
// next to the question, where a long diff does not push them off the screen.
func details(r session.Request) []string {
	p := r.Preview
	if p == nil {
		return r.Resources
	}
	var lines []string
	if r.Action != "shell" || p.Command == "" {
		lines = slices.Clone(r.Resources)
	}
	if p.Command != "" {
		lines = append(lines, "$ "+p.Command)
	}
	for _, file := range p.Files {
		if _, hunks, ok := strings.Cut(file.Patch, "\n@@"); ok {
			lines = append(lines, "@@"+strings.TrimSuffix(hunks, "\n"))
		}
	}
	if p.Arguments != "" {
		lines = append(lines, p.Tool+" "+p.Arguments)
	}
	return append(lines, p.Notes()...)
}

// Question returns a question with its numbered options.
func Question(q session.Question) string {
	var b strings.Builder
	b.WriteString(q.Text)
	for i, o := range q.Options {
		fmt.Fprintf(&b, "\n  %d. %s", i+1, o.Label)
		if o.Description != "" {
			b.WriteString(": " + o.Description)
		}
	}
	return term.Clean(b.String())
}

// Subject names a request on one line.
func Subject(r session.Request) string {
	if len(r.Questions) > 0 {
		return term.Line(r.Questions[0].Text, lineWidth)
	}
	return term.Line(r.Action+" "+r.Subject(), lineWidth)
}

// Answer says on one line how a request was settled.
func Answer(r session.Request, a session.Answer) string {
	switch {
	case a.Decision == session.Reject:
		return "Rejected: " + Subject(r)
	case a.Decision == session.Always:
		return fmt.Sprintf("Approved always (%s): %s", term.Line(strings.Join(r.Save, ", "), lineWidth), Subject(r))
	case len(a.Choices) == 0:
		return "Approved once: " + Subject(r)
	}
	choices := make([]string, len(a.Choices))
	for i, choice := range a.Choices {
		choices[i] = strings.Join(choice, ", ")
	}
	return "Answered: " + term.Line(strings.Join(choices, "; "), lineWidth)
}
