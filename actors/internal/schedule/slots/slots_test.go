package slots

import (
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
)

func parse(t *testing.T, when session.When, start string) (Rule, time.Time) {
	t.Helper()
	from, err := time.Parse(time.RFC3339, start)
	if err != nil {
		t.Fatal(err)
	}
	zone, err := Zone(when.Zone)
	if err != nil {
		t.Fatal(err)
	}
	rule, err := Parse(when, zone, from)
	if err != nil {
		t.Fatal(err)
	}
	return rule, from.In(zone)
}

func TestSlots(t *testing.T) {
	const york, spring, autumn = "America/New_York", "2027-03-14T00:10:00-05:00", "2027-11-07T00:10:00-04:00"
	for name, c := range map[string]struct {
		when        session.When
		start, want string
	}{
		"a delay":             {session.When{In: "1.5 hours", Zone: "UTC"}, spring, "03-14 06:40 UTC"},
		"a time with offset":  {session.When{At: "2027-04-01T09:00+0200", Zone: york}, spring, "04-01 03:00 EDT"},
		"a date":              {session.When{At: "2027-04-01", Zone: york}, spring, "04-01 00:00 EDT"},
		"a time that is gone": {session.When{At: "2027-03-14 02:30", Zone: york}, spring, "03-14 03:30 EDT"},
		"a time that repeats": {session.When{At: "2027-11-07T01:30:00", Zone: york}, autumn, "11-07 01:30 EDT"},
		"a period is real time": {
			session.When{Every: "1 hour", Zone: york}, autumn, "11-07 01:10 EDT, 11-07 01:10 EST, 11-07 02:10 EST",
		},
		"a skipped time of day fires": {
			session.When{Cron: "30 2 * * *", Zone: york}, spring, "03-14 03:30 EDT, 03-15 02:30 EDT, 03-16 02:30 EDT",
		},
		"and so do those around it, in order": {
			session.When{Cron: "0,30 2,3 * * *", Zone: york}, spring, "03-14 03:00 EDT, 03-14 03:30 EDT, 03-15 02:00 EDT",
		},
		"a repeated time of day fires once": {
			session.When{Cron: "30 1 * * *", Zone: york}, autumn, "11-07 01:30 EDT, 11-08 01:30 EST, 11-09 01:30 EST",
		},
		"every hour in spring": {
			session.When{Cron: "30 * * * *", Zone: york}, spring, "03-14 00:30 EST, 03-14 01:30 EST, 03-14 03:30 EDT",
		},
		"every hour in autumn": {
			session.When{Cron: "@hourly", Zone: york}, autumn, "11-07 01:00 EDT, 11-07 01:00 EST, 11-07 02:00 EST",
		},
		"a skipped midnight": {
			session.When{Cron: "0 0 * * *", Zone: "America/Santiago"}, "2027-09-04T12:00:00Z",
			"09-05 01:00 -03, 09-06 00:00 -03, 09-07 00:00 -03",
		},
		"a shift of half an hour": {
			session.When{Cron: "45 1 * * *", Zone: "Australia/Lord_Howe"}, "2027-04-03T00:00:00Z",
			"04-04 01:45 +11, 04-05 01:45 +1030, 04-06 01:45 +1030",
		},
		"a date or a weekday": {
			session.When{Cron: "0 0 9 16 * sun", Zone: "UTC"}, spring, "03-14 09:00 UTC, 03-16 09:00 UTC, 03-21 09:00 UTC",
		},
		"a star narrows the weekday": {
			session.When{Cron: "0 9 */2 * 1", Zone: "+02:00"}, spring, "03-15 09:00 +02:00, 03-29 09:00 +02:00, 04-05 09:00 +02:00",
		},
		"never": {session.When{Cron: "0 0 31 2 *", Zone: "UTC"}, spring, ""},
	} {
		t.Run(name, func(t *testing.T) {
			rule, start := parse(t, c.when, c.start)
			var got []string
			for slot := rule(start); !slot.IsZero() && len(got) < 3; slot = rule(slot) {
				got = append(got, slot.In(start.Location()).Format("01-02 15:04 MST"))
			}
			if text := strings.Join(got, ", "); text != c.want {
				t.Errorf("got  %s\nwant %s", text, c.want)
			}
		})
	}
}

func TestNoSlotIsGivenTwiceWhereverTheClockGoes(t *testing.T) {
	rule, start := parse(t, session.When{Every: "1 minute", Zone: "UTC"}, "2027-01-01T00:00:00Z")
	const minute = 60_000
	var spent Spent
	given := map[session.Millis]bool{}
	for i := range 2000 {
		now := session.Millis(start.UnixMilli()) + session.Millis(i*i*7919%5000)*minute
		slot := spent.Next(rule, now)
		if given[slot] || slot <= now || len(spent) > maxStretches {
			t.Fatalf("at %d the next slot is %d, with %v spent", now, slot, spent)
		}
		given[slot] = true
		spent = spent.With(rule, slot)
	}
}
