package persistence

import (
	"github.com/troupe/troupe/internal/base/fdlimit"
)

// maxOpenFiles returns how many files a journal keeps open. That is a small part of
// what the process may open, since a flush fails without a free descriptor.
func maxOpenFiles() int {
	const (
		pebbleDefault = 1000
		share         = 16
	)
	return min(fdlimit.Current()/share, pebbleDefault)
}
