package slots

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // A container image often has no zone files.
)

const (
	day         = 24 * time.Hour
	maxDuration = 100 * 365 * day
)

var durationPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(-?\d+(?:\.\d+)?)\s+([a-z]+?)s?$`)
})

// Duration reads a text such as "90 seconds", and rounds it up to milliseconds.
func Duration(text string) (time.Duration, error) {
	units := map[string]time.Duration{
		"nano": time.Nanosecond, "micro": time.Microsecond, "milli": time.Millisecond,
		"second": time.Second, "minute": time.Minute, "hour": time.Hour, "day": day, "week": 7 * day,
	}
	match := durationPattern().FindStringSubmatch(strings.TrimSpace(text))
	if match == nil || units[match[2]] == 0 {
		return 0, fmt.Errorf(`%.100q is no duration; write one such as "90 seconds", "5 minutes" or "2 days"`, text)
	}
	count, _ := strconv.ParseFloat(match[1], 64) // One that is out of range becomes infinite.
	length := count * float64(units[match[2]])
	if length <= 0 || length > float64(maxDuration) {
		return 0, fmt.Errorf("the duration %.100q must be positive, and at most 100 years", text)
	}
	return time.Duration(math.Ceil(length/float64(time.Millisecond))) * time.Millisecond, nil
}

// Time reads a time in the form of ISO 8601, to the millisecond. One with no offset is in zone.
func Time(text string, zone *time.Location) (time.Time, error) {
	spelled := strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if reading, err := time.Parse(layout, spelled); err == nil {
			return momentsOf(reading, zone)[0].Truncate(time.Millisecond), nil
		}
		for _, offset := range []string{"Z07:00", "Z0700"} {
			if moment, err := time.Parse(layout+offset, spelled); err == nil {
				return moment.Truncate(time.Millisecond), nil
			}
		}
	}
	return time.Time{}, fmt.Errorf(`%.100q is no time; write one such as "2027-03-01T09:00"`, text)
}

// Zone returns the time zone with an IANA name, or with an offset such as "+02:00".
func Zone(name string) (*time.Location, error) {
	if fixed, err := time.Parse("-07:00", name); err == nil {
		_, offset := fixed.Zone()
		return time.FixedZone(name, offset), nil
	}
	zone, err := time.LoadLocation(name)
	// Go's own names for the machine's zone would mean another on each node.
	if err != nil || name == "" || name == "Local" || name == "localtime" {
		return nil, fmt.Errorf(`unknown time zone %.100q; use a name such as "Europe/Berlin"`, name)
	}
	return zone, nil
}

// readingAt returns what the clocks of zone show at a moment, as a time in UTC.
func readingAt(moment time.Time, zone *time.Location) time.Time {
	return moment.UTC().Add(offsetAt(moment, zone))
}

func offsetAt(moment time.Time, zone *time.Location) time.Duration {
	_, seconds := moment.In(zone).Zone()
	return time.Duration(seconds) * time.Second
}

// momentsOf returns when the clocks of zone show a reading: once, or twice if they are put
// back. For a reading that they skip, it returns when they would have shown it.
func momentsOf(reading time.Time, zone *time.Location) []time.Time {
	byOld := reading.Add(-offsetAt(reading.Add(-day), zone))
	byNew := reading.Add(-offsetAt(reading.Add(day), zone))
	switch {
	case byOld.Equal(byNew) || !readingAt(byNew, zone).Equal(reading):
		return []time.Time{byOld}
	case !readingAt(byOld, zone).Equal(reading):
		return []time.Time{byNew}
	}
	return []time.Time{byOld, byNew}
}
