package rig

import "strings"

// raced reports whether a program's stderr tells of a data race. One between two
// goroutines of the embedded NATS server is left out: a new leader's first append
// can have one, which no caller can avoid.
func raced(stderr string) bool {
	for _, report := range strings.Split(stderr, "WARNING: DATA RACE")[1:] {
		accesses, _, _ := strings.Cut(report, "\nGoroutine ")
		if strings.Contains(accesses, "/troupe/") || !strings.Contains(accesses, "/nats-server/") {
			return true
		}
	}
	return false
}
