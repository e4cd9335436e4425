package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/term"
)

// shortCommit is how much of a commit's id is shown.
const shortCommit = 10

// End is the last line of a run in the JSON format. What is not known is left out.
type End struct {
	Type      string `json:"type"`
	Session   string `json:"sessionID"`
	Task      string `json:"taskID,omitempty"`
	Workspace string `json:"workspaceID,omitempty"`
	session.TaskResult
	// Spent takes the place of the result's own, so that it can be left out.
	Spent   *session.Spend   `json:"spent,omitempty"`
	Receipt *session.Receipt `json:"receipt,omitempty"`
	Error   string           `json:"error,omitempty"`
}

// SetSpent sets what the work has used, with its subagents.
func (e *End) SetSpent(s session.Spend) {
	e.Spent = &s
	e.Cost = &s.Cost
}

// TaskEnd returns the last line of a task. It depends on nothing but the task.
func TaskEnd(t session.Task) End {
	e := End{
		Session:    t.Session,
		Task:       t.ID,
		Workspace:  t.Workspace,
		TaskResult: t.TaskResult,
	}
	e.SetSpent(t.Spent)
	switch {
	case t.Failure != nil && t.Outcome == session.Interrupted:
		e.Error = "the task was interrupted: " + t.Failure.Message
	case t.Failure != nil:
		e.Error = fmt.Sprintf("the task failed (%s): %s", t.Failure.Type, t.Failure.Message)
	}
	return e
}

// TaskSummary says what has come of a task, in a few lines.
func TaskSummary(t session.Task, style term.Style) string {
	var lines []string
	for _, r := range t.Rejected {
		lines = append(lines, style.Warn("! Rejected: "+term.Line(r.Tool+" "+r.Input, lineWidth)))
	}
	if t.MoreRejected > 0 {
		lines = append(lines, style.Warn(fmt.Sprintf("! And %d more rejected calls.", t.MoreRejected)))
	}
	for _, warning := range t.Warnings {
		lines = append(lines, style.Warn("! "+term.Clean(warning)))
	}
	facts := []string{term.Count(len(t.Files)+t.MoreFiles, "file") + " changed"}
	if t.Branch != "" {
		facts = append(facts, "pushed "+t.Commit[:min(len(t.Commit), shortCommit)]+" to "+t.Branch)
	}
	if t.Spent.Cost > 0 {
		facts = append(facts, dollars(t.Spent.Cost))
	}
	summary := fmt.Sprintf("Task %s %s: %s.", t.ID, t.Outcome, strings.Join(facts, ", "))
	if t.Prompt != "" && (t.Failure == nil || t.Failure.Type != session.FailureWorkspace) {
		summary += " Its session is " + t.Session + "."
	}
	return strings.Join(append(lines, style.Dim(term.Clean(summary))), "\n")
}

// TaskStanding returns a task's outcome, or its state if it has none yet.
func TaskStanding(t session.Task) string { return cmp.Or(string(t.Outcome), string(t.State)) }

// taskDetail returns why a task has not succeeded, or else its result or its title.
func taskDetail(t session.Task) string {
	switch {
	case t.Failure != nil:
		return t.Failure.Type + ": " + t.Failure.Message
	case t.Result != nil:
		return string(t.Result)
	case len(t.Warnings) > 0:
		return "warning: " + t.Warnings[0]
	case len(t.Rejected) > 0:
		return term.Count(len(t.Rejected)+t.MoreRejected, "rejected call") + ": " + t.Title
	}
	return t.Title
}

// Tasks returns a table of tasks, or nothing if there are none.
func Tasks(tasks []session.Task, style term.Style) string {
	rows := make([][]string, len(tasks))
	for i, t := range tasks {
		files, took, id := "-", "-", t.Session
		if t.State == session.TaskEnded {
			files = fmt.Sprint(len(t.Files) + t.MoreFiles)
		}
		if t.State == session.TaskEnded && t.Started != 0 {
			took = t.Ended.Time().Sub(t.Started.Time()).Round(time.Second).String()
		}
		rows[i] = []string{t.ID, TaskStanding(t), cmp.Or(t.Branch, "-"), files, dollars(t.Spent.Cost), took, id, taskDetail(t)}
	}
	const header = "TASK\tOUTCOME\tBRANCH\tFILES\tCOST\tTIME\tSESSION\tDETAIL"
	return tableByUser(style, header, rows, func(i int) string { return tasks[i].User })
}

// Batches returns a table of batches, or nothing if there are none.
func Batches(batches []session.Batch, style term.Style) string {
	rows := make([][]string, len(batches))
	for i, b := range batches {
		rows[i] = []string{b.ID, string(b.State), b.Created.Time().Format(timeLayout), Progress(b)}
	}
	return tableByUser(style, "BATCH\tSTATE\tCREATED\tPROGRESS", rows, func(i int) string { return batches[i].User })
}

// Progress says on one line how far a batch has come.
func Progress(b session.Batch) string {
	counts := []string{fmt.Sprintf("%d of %d succeeded", b.Succeeded, b.Total)}
	for _, count := range []struct {
		n    int
		what string
	}{{b.Failed, "failed"}, {b.Interrupted, "interrupted"}, {b.Running, "running"}, {b.Queued, "queued"}} {
		if count.n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", count.n, count.what))
		}
	}
	text := strings.Join(counts, ", ")
	switch {
	case b.Budget.Cost > 0:
		text += fmt.Sprintf("; $%.4f of $%v spent", b.Spent.Cost, b.Budget.Cost)
	case b.Spent.Cost > 0:
		text += fmt.Sprintf("; $%.4f spent", b.Spent.Cost)
	}
	return text
}
