package hide

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// lower is a second view of the machine's files, which lies under the one that commands
// see. Nothing is covered in it, and only the box can reach it.
//
// It also pins folders. The kernel refuses to rename one that is a mount point anywhere in
// the namespace. In the commands' own view, such a mount would make moves and hard links
// across the folder's edge fail.
type lower struct {
	root   string // the path of a descriptor
	pinned map[string]identity
}

// stackRoot mounts a copy of all mounts over the root, and makes that the process's root.
func stackRoot() (*lower, error) {
	fd, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("open", err)
	}
	if err := mount("/", "/", unix.MS_BIND|unix.MS_REC); err != nil {
		return nil, err
	}
	// A lookup of "/" stays under what was mounted there, and one of "/.." goes on top.
	if err := unix.Chroot("/.."); err != nil {
		return nil, os.NewSyscallError("chroot", err)
	}
	return &lower{root: "/proc/self/fd/" + strconv.Itoa(fd), pinned: map[string]identity{}}, os.Chdir("/")
}

func (l *lower) identify(path string) (identity, error) { return identify(l.root + path) }

// pinAbove keeps the folders above path from being renamed or removed.
func (l *lower) pinAbove(path string) error {
	for end := 1; end < len(path); end++ {
		if path[end] != '/' {
			continue
		}
		dir := path[:end]
		id, err := l.identify(dir)
		if err != nil {
			return err
		}
		if l.pinned[dir] == id {
			continue
		}
		if err := mount(l.root+dir, l.root+dir, unix.MS_BIND|unix.MS_REC); err != nil {
			return err
		}
		l.pinned[dir] = id
	}
	return nil
}

// pinLink keeps a symbolic link from being removed or replaced.
func (l *lower) pinLink(path string) error {
	fd, err := unix.Open(l.root+path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFLNK {
		return err // One that is pinned looks like the device that lies over it.
	}
	// Only by its descriptor is the link itself the mount point.
	return mount(os.DevNull, "/proc/self/fd/"+strconv.Itoa(fd), unix.MS_BIND)
}
