package safefile

import "golang.org/x/sys/unix"

// openRealFD opens an absolute path, and follows no link in it.
func openRealFD(path string, flags int) (int, error) {
	return unix.Open(path, flags&^unix.O_NOFOLLOW|unix.O_NOFOLLOW_ANY, 0) // The two flags cannot go together.
}
