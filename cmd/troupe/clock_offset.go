//go:build clockoffset

package main

import (
	"os"
	"time"
)

// nodeClock returns a wall clock that is off by $TROUPE_CLOCK_OFFSET. The tests build with
// this file, since they cannot give one process a wrong clock from outside.
func nodeClock() func() time.Time {
	offset, _ := time.ParseDuration(os.Getenv("TROUPE_CLOCK_OFFSET")) // Without one, the clock is right.
	return func() time.Time { return time.Now().Add(offset) }
}
