package persistence

import "syscall"

// maxOpenFiles returns how many files a journal keeps open. That is a small part of
// what the process may open, since a flush fails without a free descriptor.
func maxOpenFiles() int {
	const pebbleDefault, share = 1000, 16
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return pebbleDefault
	}
	return int(min(limit.Cur/share, pebbleDefault))
}
