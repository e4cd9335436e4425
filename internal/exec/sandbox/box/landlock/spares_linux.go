package landlock

import (
	"errors"
	"os"
	"path"
	"sync"

	"golang.org/x/sys/unix"
)

// maxSpares is how many new folders in a gap a domain can grant.
const maxSpares = 32

// spares are empty folders that a domain was granted when it was made. A grant follows its
// folder, so one of them stands in for a new folder in a gap, and programs can run there at
// once. They wait in a hidden folder under random names, and all domains draw on the same ones.
// They are safe for concurrent use.
type spares struct {
	mu      sync.Mutex
	paths   []string
	granted int
}

// stock fills dir with spares, and returns their paths. Without any, new folders get no grant.
func stock(dir string) (paths []string) {
	_ = unix.Mkdir(dir, 0o700) // It may be there already.
	for _, name := range namesIn(dir) {
		paths = append(paths, path.Join(dir, name))
	}
	for len(paths) < maxSpares {
		spare, err := os.MkdirTemp(dir, "")
		if err != nil {
			break
		}
		paths = append(paths, spare)
	}
	return paths
}

// runningOut reports whether more than half have been used.
func (s *spares) runningOut() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return 2*len(s.paths) < s.granted
}

// place does what mkdirat would, by moving a spare. It reports whether it could.
func (s *spares) place(dir int, name string, mode uint32) bool {
	var parent unix.Stat_t
	if size, _ := unix.Getxattr(ownLink(dir), "system.posix_acl_default", nil); size > 0 || unix.Fstat(dir, &parent) != nil {
		return false // Only a new folder inherits an ACL.
	}
	mode &= 0o777 | unix.S_ISVTX
	group := own().gid
	if parent.Mode&unix.S_ISGID != 0 {
		group, mode = int(parent.Gid), mode|unix.S_ISGID
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; len(s.paths) > 0; s.paths = s.paths[1:] {
		err := moveSpare(s.paths[0], dir, name, group, mode)
		if err == nil {
			s.paths = s.paths[1:]
		}
		if !errors.Is(err, unix.ENOENT) { // Else another domain has taken it.
			return err == nil
		}
	}
	return false
}

func moveSpare(spare string, dir int, name string, group int, mode uint32) error {
	fd, err := openExactly(unix.AT_FDCWD, spare, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := unix.Fchown(fd, -1, group); err != nil {
		return err
	}
	if err := unix.Renameat2(unix.AT_FDCWD, spare, dir, name, unix.RENAME_NOREPLACE); err != nil {
		return err
	}
	// Some file systems have neither modes nor times.
	_ = unix.Fchmod(fd, mode)
	_ = unix.UtimesNanoAt(unix.AT_FDCWD, ownLink(fd), nil, 0)
	return nil
}
