package report

import (
	"cmp"
	"fmt"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/term"
)

// Audit returns a table of audit entries, or nothing if there are none.
func Audit(entries []session.AuditEntry, style term.Style) string {
	rows := make([][]string, len(entries))
	for i, e := range entries {
		result := "done"
		switch {
		case e.Count > 1:
			result = fmt.Sprintf("refused %d times", e.Count)
		case e.Refused:
			result = "refused"
		}
		rows[i] = []string{e.Time.Time().Format(time.DateTime)}
		for _, text := range []string{e.User, e.Address, e.Action, result, e.Subject, e.Target, e.Detail} {
			rows[i] = append(rows[i], cmp.Or(text, "-"))
		}
	}
	return table(style, "TIME\tUSER\tFROM\tACTION\tRESULT\tCONCERNS\tTARGET\tDETAIL", rows)
}
