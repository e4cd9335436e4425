// Package slots works out the moments at which a schedule may fire. It reads no clock.
//
// It guarantees that a change to or from daylight saving time neither drops nor doubles a
// time of day, and that time zones work on a machine that has no zone files.
package slots

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/netresearch/go-cron"

	"github.com/troupe/troupe/actors/session"
)

const (
	// maxShift is more than the clocks of any zone are moved for the summer.
	maxShift = 3 * time.Hour
	// searchYears reaches the next 29 February, also across a century.
	searchYears = 9
	// allHours has the bit of each hour of a day.
	allHours = 1<<24 - 1
)

// A Rule returns the first slot after a time, or the zero time if there is none.
type Rule func(after time.Time) time.Time

// Parse returns the rule of a schedule that was made at start. Its errors are for people.
func Parse(when session.When, zone *time.Location, start time.Time) (Rule, error) {
	given := 0
	for _, text := range []string{when.In, when.At, when.Every, when.Cron} {
		if text != "" {
			given++
		}
	}
	switch {
	case given != 1:
		return nil, errors.New("when needs exactly one of in, at, every and cron")
	case when.In != "":
		delay, err := Duration(when.In)
		return once(start.Add(delay)), err
	case when.At != "":
		at, err := Time(when.At, zone)
		return once(at), err
	case when.Every != "":
		period, err := Duration(when.Every)
		return every(start, period), err
	}
	return parseCron(when.Cron, zone)
}

func once(at time.Time) Rule {
	return func(after time.Time) time.Time {
		if at.After(after) {
			return at
		}
		return time.Time{}
	}
}

// every counts from start, so late firings do not make it drift.
func every(start time.Time, period time.Duration) Rule {
	return func(after time.Time) time.Time {
		// A Duration holds only 292 years, and a wrong clock may be further off.
		step := period.Milliseconds()
		passed := max(after.UnixMilli()-start.UnixMilli(), 0) / step
		return time.UnixMilli(start.UnixMilli() + (passed+1)*step)
	}
}

func parseCron(expression string, zone *time.Location) (Rule, error) {
	if strings.Contains(expression, "=") {
		return nil, fmt.Errorf("the cron expression %.100q names a time zone; give that as tz", expression)
	}
	const fields = cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow
	parser := cron.MustNewParser(fields | cron.DowOrDom | cron.Descriptor).WithMaxSearchYears(searchYears)
	parsed, err := parser.Parse(strings.TrimSpace(expression))
	if err != nil {
		return nil, fmt.Errorf("the cron expression %.100q is wrong: %.200s", expression, err.Error())
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return nil, fmt.Errorf("%.100q is no cron expression; use every", expression)
	}
	if spec.Second&(spec.Second-1) != 0 {
		return nil, errors.New("cron must fire at most once a minute")
	}
	// As in Vixie's cron, a day needs only its date or its weekday unless one begins with a star.
	if words := strings.Fields(expression); len(words) >= 5 {
		spec.DowOrDom = words[len(words)-3][0] != '*' && words[len(words)-1][0] != '*'
	}
	// The library sees only readings of a clock that never shifts.
	spec.Location = time.UTC
	return func(after time.Time) time.Time { return nextOfCron(spec, zone, after) }, nil
}

// nextOfCron tries every reading near after, since a shift puts them out of order. A time
// of day fires once. An expression for every hour follows real time, and so has the hour
// that comes twice.
func nextOfCron(spec *cron.SpecSchedule, zone *time.Location, after time.Time) (next time.Time) {
	reading := readingAt(after, zone).Add(-maxShift)
	for {
		reading = spec.Next(reading)
		if reading.IsZero() {
			return next
		}
		if !next.IsZero() && reading.After(readingAt(next, zone).Add(maxShift)) {
			return next
		}
		moments := momentsOf(reading, zone)
		if spec.Hour&allHours != allHours {
			moments = moments[:1]
		}
		for _, moment := range moments {
			if moment.After(after) && (next.IsZero() || moment.Before(next)) {
				next = moment
			}
		}
	}
}
