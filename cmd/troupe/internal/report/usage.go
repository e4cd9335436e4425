package report

import (
	"encoding/csv"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/size"
	"github.com/troupe/troupe/internal/base/term"
)

// sumColumns name the cost, and then the figures of countsOf.
var sumColumns = []string{"cost", "input", "output", "reasoning", "cache_read", "cache_write", "steps", "unused"}

func countsOf(s session.UsageSum) (cells []string) {
	for _, n := range []int64{s.Input, s.Output, s.Reasoning, s.CacheRead, s.CacheWrite, s.Steps, s.Unused} {
		cells = append(cells, strconv.FormatInt(n, 10))
	}
	return cells
}

func columnsOf(r session.UsageReport) (names []string) {
	for _, key := range r.Group {
		names = append(names, string(key))
	}
	return append(names, sumColumns...)
}

// whiteControls spells out the control characters that a table would turn into spaces.
var whiteControls = strings.NewReplacer("\t", "␉", "\n", "␊", "\v", "␋", "\f", "␌", "\r", "␍")

// Usage returns a table of usage, with its totals.
func Usage(r session.UsageReport, style term.Style) string {
	days := term.Line(r.From+" to "+r.To, lineWidth)
	if len(r.Rows) == 0 {
		return "No usage from " + days + " (UTC).\n"
	}
	withSum := func(keys []string, s session.UsageSum) []string {
		return append(append(keys, fmt.Sprintf("$%.4f", s.Cost)), countsOf(s)...)
	}
	var rows [][]string
	for _, row := range r.Rows {
		var keys []string
		for _, key := range r.Group {
			keys = append(keys, whiteControls.Replace(row.Key(key)))
		}
		rows = append(rows, withSum(keys, row.UsageSum))
	}
	label := append([]string{"Total"}, make([]string, max(len(r.Group)-1, 0))...)
	rows = append(rows, withSum(label, r.Total))
	header := strings.ToUpper(strings.ReplaceAll(strings.Join(columnsOf(r), "\t"), "_", " "))
	return style.Dim(days+" (UTC)") + "\n" + table(style, term.Clean(header), rows)
}

// UsageCSV returns the rows of a report under a header. It has no totals, so that a column can be summed.
func UsageCSV(r session.UsageReport) string {
	records := [][]string{columnsOf(r)}
	for _, row := range r.Rows {
		var cells []string
		for _, key := range r.Group {
			cells = append(cells, asText(row.Key(key)))
		}
		cells = append(cells, strconv.FormatFloat(row.Cost, 'f', -1, 64))
		records = append(records, append(cells, countsOf(row.UsageSum)...))
	}
	var b strings.Builder
	_ = csv.NewWriter(&b).WriteAll(records) // A Builder does not fail.
	return b.String()
}

// asText puts an apostrophe before a cell that a spreadsheet could take for a formula or a
// number, and before one that begins with an apostrophe itself.
func asText(cell string) string {
	if cell == "" {
		return cell
	}
	first := []rune(cell)[0]
	_, err := strconv.ParseFloat(cell, 64)
	number := err == nil && !unicode.IsLetter(first)
	if number || strings.ContainsRune("=+-@＝＋－＠'", first) || unicode.IsSpace(first) || unicode.IsControl(first) {
		return "'" + cell
	}
	return cell
}

// Standings returns a table of users' limits beside what they have used, after an empty line.
// With no users it is empty.
func Standings(all []session.Standing, style term.Style) string {
	if len(all) == 0 {
		return ""
	}
	var rows [][]string
	for _, s := range all {
		rows = append(rows, []string{whiteControls.Replace(s.User), spentOf(s.Day), spentOf(s.Month), diskOf(s.Disk)})
	}
	return "\n" + table(style, "USER\tTODAY\tTHIS MONTH\tDISK", rows)
}

// spentOf shows an account's cost, and whatever else its budget limits.
func spentOf(a session.Account) string {
	limit := a.Budget
	parts := []string{fmt.Sprintf("$%.4f", a.Spent.Cost)}
	if limit.Cost > 0 {
		parts[0] += fmt.Sprintf(" of $%.4f", limit.Cost)
	}
	if limit.Tokens > 0 {
		parts = append(parts, fmt.Sprintf("%d of %d tokens", a.Spent.Tokens, limit.Tokens))
	}
	if limit.Steps > 0 {
		parts = append(parts, fmt.Sprintf("%d of %d steps", a.Spent.Steps, limit.Steps))
	}
	if limit.TimeMs > 0 {
		spent := time.Duration(a.Spent.TimeMs) * time.Millisecond
		parts = append(parts, fmt.Sprintf("%v of %v", spent, time.Duration(limit.TimeMs)*time.Millisecond))
	}
	if a.Reached() != "" {
		parts = append(parts, "reached")
	}
	return strings.Join(parts, ", ")
}

func diskOf(d *session.Disk) string {
	switch {
	case d == nil:
		return "-"
	case d.Limit == 0:
		return size.Text(d.Used())
	case d.Full():
		return size.Text(d.Used()) + " of " + size.Text(d.Limit) + ", exceeded"
	}
	return size.Text(d.Used()) + " of " + size.Text(d.Limit)
}
