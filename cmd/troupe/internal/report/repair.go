package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/ops/backup"
)

// Repaired says what a repair has found, what is lost and what to do next.
func Repaired(r backup.Repaired) string {
	sessions := term.Count(r.Sessions, "session")
	if r.Kept == "" {
		return fmt.Sprintf("Read %s, and found no damage. Nothing was changed.\n", sessions)
	}
	var text strings.Builder
	for _, problem := range r.Problems {
		fmt.Fprintf(&text, "Damaged: %s.\n", problem)
	}
	for _, loss := range r.Losses {
		fmt.Fprintf(&text, "Lost: %s: %s.\n", loss.Stream, loss.Problem)
	}
	if r.LostWrites {
		text.WriteString("Lost: writes in the damaged part of the log. " +
			"If they were a session's latest, the loss leaves no trace.\n" +
			"  Prompts, deletions and changes to budgets may be undone. Check the most recent ones.\n")
	}
	if r.LostWrites && r.LastEvent != 0 {
		fmt.Fprintf(&text, "  The newest remaining event is from %s.\n", r.LastEvent.Time().UTC().Format(time.RFC3339))
	}
	for _, id := range r.Mended {
		fmt.Fprintf(&text, "Mended: %s: its indexes agree with its events again.\n", id)
	}
	for _, id := range r.Unknown {
		fmt.Fprintf(&text, "Stopped: %s had work under way, which may have gone on. "+
			"Check its workspace, then prompt or resume it.\n", id)
	}
	fmt.Fprintf(&text, "Salvaged %s. The damaged journal is in %s. Remove it when you no longer need it.\n",
		sessions, r.Kept)
	return term.Clean(text.String())
}
