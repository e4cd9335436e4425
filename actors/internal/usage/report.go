package usage

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
)

// defaultDays is how many days a report has if it is not told where to begin.
const defaultDays = 30

var allKeys = []session.UsageKey{session.ByDay, session.ByUser, session.ByModel}

// Report returns the usage that q selects. A member's has only their own.
func (m *Meter) Report(ctx context.Context, q session.UsageQuery) (session.UsageReport, error) {
	from, to, err := rangeOf(q, m.o.Clock.Now())
	if err != nil {
		return session.UsageReport{}, err
	}
	group, err := groupOf(q)
	if err != nil {
		return session.UsageReport{}, err
	}
	caller := identity.From(ctx)
	whose := store.Whose{Everyone: !caller.Member(), User: caller.Owner()}
	tallies, err := m.o.Usage.Read(ctx, whose, millis(from))
	if err != nil {
		return session.UsageReport{}, err
	}

	end := millis(to.AddDate(0, 0, 1))
	sums := map[session.UsageRow]lifecycle.Used{}
	var total lifecycle.Used
	for key, used := range tallies {
		used.TimeMs = 0 // It is counted only under a budget, so a report of it would mislead.
		if key.Since < end && used != (lifecycle.Used{}) && selects(q, key) {
			row := rowOf(key, group)
			sums[row] = sums[row].Plus(used)
			total = total.Plus(used)
		}
	}
	rows := make([]session.UsageRow, 0, len(sums))
	for row, used := range sums {
		row.UsageSum = sumOf(used)
		rows = append(rows, row)
	}
	slices.SortFunc(rows, func(a, b session.UsageRow) int { return compareRows(a, b, group) })
	return session.UsageReport{
		From: from.Format(time.DateOnly), To: to.Format(time.DateOnly), Group: group, Rows: rows, Total: sumOf(total),
	}, nil
}

// rangeOf returns the midnights that begin the first and the last day of a query.
func rangeOf(q session.UsageQuery, now time.Time) (from, to time.Time, err error) {
	to, err = parseDay(cmp.Or(q.To, lifecycle.Day(millis(now))))
	if err != nil {
		return from, to, err
	}
	from = to.AddDate(0, 0, 1-defaultDays)
	if q.From != "" {
		from, err = parseDay(q.From)
	}
	if err == nil && from.After(to) {
		err = fmt.Errorf("%w: the first day, %s, is after the last, %s", session.ErrInvalid, q.From, to.Format(time.DateOnly))
	}
	return from, to, err
}

func parseDay(text string) (time.Time, error) {
	day, err := time.Parse(time.DateOnly, text)
	if err != nil {
		return day, fmt.Errorf("%w: a day is a date such as 2026-01-31, and %.40q is not", session.ErrInvalid, text)
	}
	return day, nil
}

func groupOf(q session.UsageQuery) ([]session.UsageKey, error) {
	if len(q.Group) == 0 {
		return slices.Clone(allKeys), nil
	}
	for i, key := range q.Group {
		if !slices.Contains(allKeys, key) || slices.Contains(q.Group[:i], key) {
			return nil, fmt.Errorf("%w: usage is grouped by day, user and model, each at most once, and not by %.40q",
				session.ErrInvalid, key)
		}
	}
	return slices.Clone(q.Group), nil
}

// selects reports whether a tally passes the filters. A name selects all who have had it.
func selects(q session.UsageQuery, key store.TallyKey) bool {
	id := identity.UserOf(key.User)
	name, _, _ := strings.Cut(id, "~")
	byUser := q.User == "" || strings.EqualFold(q.User, id) || strings.EqualFold(q.User, name)
	byModel := q.Model == "" || q.Model == key.Model || strings.HasPrefix(key.Model, q.Model+"/")
	return byUser && byModel
}

func rowOf(key store.TallyKey, group []session.UsageKey) (row session.UsageRow) {
	for _, by := range group {
		switch by {
		case session.ByDay:
			row.Day = lifecycle.Day(key.Since)
		case session.ByUser:
			row.User = identity.UserOf(key.User)
		case session.ByModel:
			row.Model = key.Model
		}
	}
	return row
}

func compareRows(a, b session.UsageRow, group []session.UsageKey) (order int) {
	for _, by := range group {
		order = cmp.Or(order, strings.Compare(a.Key(by), b.Key(by)))
	}
	return order
}

func sumOf(u lifecycle.Used) session.UsageSum {
	return session.UsageSum{
		Cost:       round(u.Cost),
		Input:      u.Input,
		Output:     u.Output,
		Reasoning:  u.Reasoning,
		CacheRead:  u.CacheRead,
		CacheWrite: u.CacheWrite,
		Steps:      u.Steps,
		Unused:     u.Unused,
	}
}

// round takes the noise off a sum of dollars, which depends on the order of its terms.
func round(dollars float64) float64 { return math.Round(dollars*1e9) / 1e9 }

func millis(t time.Time) session.Millis { return session.Millis(t.UnixMilli()) }
