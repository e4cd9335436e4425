// Package fdlimit reads the process's limit on open files. It always gives a usable
// number, so that callers can divide the limit without handling an error.
package fdlimit

import "syscall"

const (
	// usualLimit stands in for a limit that cannot be read.
	usualLimit = 1024
	// largestLimit stands in for "unlimited", and fits in an int everywhere.
	largestLimit = 1 << 30
)

// Current returns how many files the process may have open.
func Current() int {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return usualLimit
	}
	return int(min(limit.Cur, largestLimit))
}
