package rig

import "strings"

// hasDataRace reports whether a program's stderr has a report of a data race. It ignores
// a race between two goroutines of the embedded NATS server: a new leader's first append
// can have one, which no caller can avoid.
func hasDataRace(stderr string) bool {
	for _, report := range strings.Split(stderr, "WARNING: DATA RACE")[1:] {
		accesses, _, _ := strings.Cut(report, "\nGoroutine ")
		if strings.Contains(accesses, "/troupe/") || !strings.Contains(accesses, "/nats-server/") {
			return true
		}
	}
	return false
}
