package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/term"
)

// Account shows each limit of a budget beside what has been spent.
func Account(a session.Account, style term.Style) string {
	var b strings.Builder
	row := func(label, text string) {
		fmt.Fprintf(&b, "%s%s\n", style.Dim(fmt.Sprintf("%-*s", labelWidth, label)), text)
	}
	if a.Day != "" {
		row("Day", term.Clean(a.Day)+" (UTC)")
	} else {
		row("Session", term.Clean(a.Session)+", with its descendants")
	}
	limit := func(label string, only session.Budget, show func(session.Spend) string) {
		text := show(a.Spent) + " of " + show(session.Spend(only))
		switch {
		case only == session.Budget{}:
			text = show(a.Spent) + ", no limit"
		case session.Account{Budget: only, Spent: a.Spent}.Reached() != "":
			text = style.Bad(text + ", reached")
		}
		row(label, text)
	}
	limit("Cost", session.Budget{Cost: a.Budget.Cost}, func(s session.Spend) string {
		return fmt.Sprintf("$%.4f", s.Cost)
	})
	limit("Tokens", session.Budget{Tokens: a.Budget.Tokens}, func(s session.Spend) string { return fmt.Sprint(s.Tokens) })
	limit("Steps", session.Budget{Steps: a.Budget.Steps}, func(s session.Spend) string { return fmt.Sprint(s.Steps) })
	limit("Time", session.Budget{TimeMs: a.Budget.TimeMs}, func(s session.Spend) string {
		return (time.Duration(s.TimeMs) * time.Millisecond).String()
	})
	return b.String()
}
