package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/identity"
)

const (
	titleWidth = 40
	dataWidth  = 160
)

// Row is a session with its state.
type Row struct {
	client.Session
	// User is empty for a session of the built-in admin.
	User  string        `json:"user,omitempty"`
	State session.State `json:"state"`
	// Total includes the session's subagents.
	Total session.Usage `json:"total,omitzero"`
}

// List returns a table of sessions, or nothing if there are none.
func List(rows []Row, style term.Style) string {
	cells := make([][]string, len(rows))
	for i, r := range rows {
		cells[i] = []string{
			r.ID, string(r.State), cmp.Or(string(r.Outcome), "-"), r.Time.Updated.Time().Format(timeLayout),
			dollars(cmp.Or(r.Total.Cost, r.Cost)), term.Line(cmp.Or(r.Title, "-"), titleWidth), r.Location.Directory,
		}
	}
	const header = "SESSION\tSTATE\tLAST TURN\tUPDATED\tCOST\tTITLE\tDIRECTORY"
	return tableByUser(style, header, cells, func(i int) string { return rows[i].User })
}

// tableByUser is table with each row's user as its second column, unless all are the built-in admin's.
func tableByUser(style term.Style, header string, rows [][]string, owner func(row int) string) string {
	hasUsers := false
	for i := range rows {
		hasUsers = hasUsers || owner(i) != ""
	}
	if !hasUsers {
		return table(style, header, rows)
	}
	for i := range rows {
		rows[i] = slices.Insert(rows[i], 1, identity.UserOf(owner(i)))
	}
	return table(style, strings.Replace(header, "\t", "\tUSER\t", 1), rows)
}

// table lines up rows under a header whose cells are separated by tabs. With no rows it is empty.
func table(style term.Style, header string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, header)
	for _, cells := range rows {
		for i, cell := range cells {
			cells[i] = term.Line(cell, dataWidth)
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush() // A Builder does not fail.
	head, body, _ := strings.Cut(b.String(), "\n")
	return style.Dim(head) + "\n" + body
}

// dollars returns a cost for a table.
func dollars(cost float64) string {
	if cost == 0 {
		return "-"
	}
	return fmt.Sprintf("$%.4f", cost)
}

// Title returns a session's title, or its directory if it has none.
func Title(s client.Session) string {
	return term.Line(cmp.Or(s.Title, s.Location.Directory), lineWidth)
}

// Messages sums up a transcript, with one line for each prompt, answer and call.
func Messages(messages []client.Message, style term.Style) string {
	var b strings.Builder
	for _, m := range messages {
		line := func(text string) {
			kind := term.Clean(strings.TrimSuffix(string(m.Type), "-switched"))
			who := fmt.Sprintf("%s  %-10s", m.Time.Created.Time().Format("15:04:05"), kind)
			fmt.Fprintf(&b, "%s  %s\n", style.Dim(who), text)
		}
		if text := messageText(m); text != "" {
			line(term.Line(text, lineWidth))
		}
		for _, part := range m.Content {
			switch {
			case part.Type == session.TextPart && part.Text != nil && *part.Text != "":
				line(term.Line(*part.Text, lineWidth))
			case part.State != nil:
				line("› " + Call(part.Name, part.State.Input) + " " + style.Dim("("+callStatus(part.State)+")"))
			}
		}
		if m.Outcome != "" {
			line(term.Clean(string(m.Outcome)))
		}
		if m.Error != nil {
			line(style.Bad("✗ " + term.Line(m.Error.Message, lineWidth)))
		}
	}
	return b.String()
}

// messageText returns a message's own text, without its parts, its outcome and its error.
func messageText(m client.Message) string {
	switch {
	case m.Text != nil:
		return cmp.Or(m.Description, *m.Text, term.Count(len(m.Files), "file"))
	case m.Type == session.AgentMessage:
		return "→ " + m.Agent
	case m.Type == session.ModelMessage:
		return "→ " + strings.TrimSuffix(m.Model.ProviderID+"/"+m.Model.ID+"#"+m.Model.Variant, "#")
	case m.Type == session.MoveMessage:
		return "→ " + m.Location.Directory
	case m.Summary != nil:
		return cmp.Or(*m.Summary, m.Status)
	}
	return ""
}

func callStatus(s *client.ToolState) string {
	if s.Error != nil {
		return term.Clean(s.Error.Type)
	}
	return term.Clean(s.Status)
}

// LogEntry returns one line for an event of the journal.
func LogEntry(e client.LogEntry, style term.Style) string {
	data := string(e.Data)
	if data == "{}" {
		data = ""
	}
	line := fmt.Sprintf("%4d  %s  %-19s  %s",
		e.Seq, style.Dim(e.Time.Time().Format(timeLayout+".000")), term.Clean(e.Type), style.Dim(term.Line(data, dataWidth)))
	return strings.TrimRight(line, " ") + "\n"
}
