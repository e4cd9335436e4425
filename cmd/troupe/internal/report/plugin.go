package report

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/front/protocol"
)

// Plugins returns a table of plugins followed by their errors, or nothing if
// there are none.
func Plugins(list []protocol.Plugin, style term.Style) string {
	if len(list) == 0 {
		return ""
	}
	var b, errs strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "PLUGIN\tSTATE\tSOURCE")
	for _, p := range list {
		source := term.Line(cmp.Or(p.Source.Path, p.Source.Target, p.Source.Type), dataWidth)
		id := term.Line(p.ID, dataWidth)
		fmt.Fprintf(table, "%s\t%s\t%s\n", cmp.Or(id, "-"), term.Line(p.State.Status, dataWidth), source)
		if p.State.Error != "" {
			fmt.Fprintf(&errs, "\n%s %s\n  %s\n",
				style.Bad("✗ "+cmp.Or(id, source)), style.Dim(term.Line(p.State.Ref, dataWidth)),
				strings.ReplaceAll(strings.TrimSpace(term.Clean(p.State.Error)), "\n", "\n  "))
		}
	}
	_ = table.Flush() // A Builder does not fail.
	head, body, _ := strings.Cut(b.String(), "\n")
	return style.Dim(head) + "\n" + body + errs.String()
}
