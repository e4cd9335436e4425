package keeper

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

const sharedClockID = unix.CLOCK_BOOTTIME

// executable works even after the file on disk was replaced or removed.
func executable() (string, error) { return "/proc/self/exe", nil }

// shortPath returns a short name for a folder, which holds until release.
func shortPath(root *os.Root) (path string, release func(), err error) {
	dir, err := root.Open(".")
	if err != nil {
		return "", nil, err
	}
	return fmt.Sprint("/proc/self/fd/", dir.Fd()), func() { dir.Close() }, nil
}
