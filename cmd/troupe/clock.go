//go:build !clockoffset

package main

import "time"

// nodeClock returns the wall clock of a cluster's node.
func nodeClock() func() time.Time { return time.Now }
