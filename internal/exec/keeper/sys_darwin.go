package keeper

import (
	"crypto/rand"
	"os"

	"golang.org/x/sys/unix"
)

const sharedClockID = unix.CLOCK_MONOTONIC

func executable() (string, error) { return os.Executable() }

// shortPath returns a short name for a folder, which holds until release.
func shortPath(root *os.Root) (path string, release func(), err error) {
	path = "/tmp/troupe-" + rand.Text()
	return path, func() { os.Remove(path) }, os.Symlink(root.Name(), path)
}
