package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/internal/base/size"
	"github.com/troupe/troupe/internal/base/term"
)

const noLimit = "no limit"

// Users returns a table of users.
func Users(all []client.UserInfo, style term.Style) string {
	rows := make([][]string, len(all))
	for i, u := range all {
		name, role := u.Name, u.Role
		if u.Removed != 0 {
			name, role = u.ID, removal(u) // The name may be another's by now.
		}
		rows[i] = []string{name, role, timeOr(u.Created, "-"), cmp.Or(strings.Join(u.Directories, " "), "-")}
	}
	return table(style, "USER\tROLE\tADDED\tDIRECTORIES", rows)
}

func removal(u client.UserInfo) string {
	switch {
	case u.Stopping:
		return "removed, stopping"
	case u.Erasing:
		return "removed, erasing"
	case u.Erased:
		return "removed, erased"
	}
	return "removed"
}

// User says what a user may do, and which of that follows the host's config.
func User(u client.UserInfo, style term.Style) string {
	var b strings.Builder
	row := func(label, value, setting string) {
		if value == "" {
			return
		}
		value = term.Clean(value)
		if slices.Contains(u.Defaults, setting) {
			value += style.Dim(" (default)")
		}
		fmt.Fprintf(&b, "%s%s\n", style.Dim(fmt.Sprintf("%-*s", labelWidth, label)), value)
	}
	row("User", u.Name, "")
	row("Role", u.Role, "")
	row("Added", timeOr(u.Created, ""), "")
	row("Issuer", u.Issuer, "")
	row("Subject", u.Subject, "")
	for _, directory := range u.Directories {
		row("Directory", directory, "")
	}
	row("Host keys", map[bool]string{true: "yes", false: "no"}[u.HostKeys], "hostKeys")
	row("Day", budget(*u.Limits.Day), "day")
	row("Month", budget(*u.Limits.Month), "month")
	running, disk := noLimit, noLimit
	if *u.Limits.Running > 0 {
		running = term.Count(*u.Limits.Running, "session")
	}
	if *u.Limits.DiskBytes > 0 {
		disk = size.Text(*u.Limits.DiskBytes)
	}
	row("Running", running, "running")
	row("Disk", disk, "diskBytes")
	return b.String()
}

func budget(b session.Budget) string {
	var limits []string
	if b.Cost > 0 {
		limits = append(limits, dollars(b.Cost))
	}
	if b.Tokens > 0 {
		limits = append(limits, term.Count(int(b.Tokens), "token"))
	}
	if b.Steps > 0 {
		limits = append(limits, term.Count(int(b.Steps), "step"))
	}
	if b.TimeMs > 0 {
		limits = append(limits, (time.Duration(b.TimeMs) * time.Millisecond).String())
	}
	return cmp.Or(strings.Join(limits, ", "), noLimit)
}

// Tokens returns a table of a user's tokens, or nothing if there are none.
func Tokens(all []client.Token, style term.Style) string {
	rows := make([][]string, len(all))
	for i, t := range all {
		rows[i] = []string{t.ID, timeOr(t.Created, "-"), timeOr(t.Expires, "never"), cmp.Or(t.Parent, "-"), t.Label}
	}
	return table(style, "TOKEN\tCREATED\tEXPIRES\tENDS WITH\tLABEL", rows)
}

func timeOr(t session.Millis, unset string) string {
	if t == 0 {
		return unset
	}
	return t.Time().Format(timeLayout)
}
