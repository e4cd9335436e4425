package safefile

import (
	"errors"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// openRealFD opens an absolute path, and follows no link in it.
func openRealFD(path string, flags int) (int, error) {
	flags |= unix.O_NOFOLLOW
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: uint64(flags), Resolve: unix.RESOLVE_NO_SYMLINKS})
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) { // An old kernel, or an old seccomp profile.
		return walk(path, flags)
	}
	return fd, err
}

// walk is openat2 with RESOLVE_NO_SYMLINKS, one element at a time.
func walk(path string, flags int) (int, error) {
	const dirFlags = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	dir, err := unix.Open("/", dirFlags, 0)
	if err != nil {
		return -1, err
	}
	for name := range strings.FieldsFuncSeq(filepath.Dir(path), func(r rune) bool { return r == '/' }) {
		inner, err := unix.Openat(dir, name, dirFlags, 0)
		unix.Close(dir)
		if err != nil {
			return -1, err
		}
		dir = inner
	}
	defer unix.Close(dir)
	return unix.Openat(dir, filepath.Base(path), flags, 0)
}
