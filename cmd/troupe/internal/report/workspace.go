package report

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/term"
)

// shortID is how much is shown of a commit's or a snapshot's id.
const shortID = 12

// Workspaces returns a table of workspaces, or nothing if there are none.
func Workspaces(all []session.Workspace, style term.Style) string {
	rows := make([][]string, len(all))
	for i, w := range all {
		pushed := "-"
		if w.Push != nil && w.Push.Pushed != 0 {
			pushed = w.Push.Branch
		}
		rows[i] = []string{w.ID, string(w.State), w.Created.Time().Format(timeLayout), cmp.Or(w.Ref, w.Branch, "-"), pushed, w.Repository}
	}
	return table(style, "WORKSPACE\tSTATE\tCREATED\tREF\tPUSHED TO\tREPOSITORY", rows)
}

// Workspace says where a workspace is from, and what is kept of it.
func Workspace(w session.Workspace, style term.Style) string {
	var b strings.Builder
	row := func(label, text string) {
		if text != "" {
			text = strings.ReplaceAll(term.Clean(text), "\n", "\n"+strings.Repeat(" ", labelWidth))
			fmt.Fprintf(&b, "%s%s\n", style.Dim(fmt.Sprintf("%-*s", labelWidth, label)), text)
		}
	}
	row("Workspace", w.ID)
	row("Directory", w.Directory)
	row("Repository", w.Repository)
	row("Ref", cmp.Or(w.Ref, w.Branch))
	row("Commit", w.Commit)
	row("Copy of", w.CopyOf)
	row("State", string(w.State))
	row("Created", w.Created.Time().Format(timeLayout))
	if w.Rebuilds > 0 {
		row("Rebuilt", term.Count(w.Rebuilds, "time")+", last at "+w.Rebuilt.Time().Format(timeLayout))
	}
	if setup := w.Setup; setup != nil {
		row("Setup", setup.Command)
		row("Failure", setup.Failure)
		row("Output", strings.TrimSpace(setup.Output))
	}
	if checkpoint := w.Checkpoint; checkpoint != nil {
		row("Checkpoint", fmt.Sprintf("%.*s", shortID, checkpoint.Snapshot))
		row("Not kept", notKept(*checkpoint))
	}
	if w.Push != nil {
		row("Push", Push(*w.Push))
	}
	row("Warnings", strings.Join(w.Warnings, "\n"))
	return b.String()
}

func notKept(c session.Checkpoint) string {
	var lines []string
	for _, file := range c.NotKept {
		lines = append(lines, term.Line(file.Path, dataWidth)+": "+file.Reason)
	}
	if c.MoreNotKept > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", c.MoreNotKept))
	}
	return strings.Join(lines, "\n")
}

// Push says in a sentence what has become of a push.
func Push(p session.Push) string {
	switch {
	case p.Unchanged:
		return "Nothing has changed, so nothing was pushed."
	case p.Pushed == 0:
		return term.Clean(fmt.Sprintf("%.*s has not been seen to reach %s.", shortID, p.Commit, p.Branch))
	}
	return term.Clean(fmt.Sprintf("Pushed %.*s to %s.", shortID, p.Commit, p.Branch))
}
