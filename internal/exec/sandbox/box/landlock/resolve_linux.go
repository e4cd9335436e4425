package landlock

import (
	"errors"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

const (
	// maxLinks is the kernel's limit on the symbolic links in a path.
	maxLinks = 40
	// deleted is what /proc puts behind the path of a file that has lost its name.
	deleted = " (deleted)"
	// sharedMemory is where the C library keeps semaphores and shared memory.
	sharedMemory = "/dev/shm"
)

// A place is where a caller's path leads. Files may have moved since, so it is only a
// hint, until it has been opened without following a link.
type place struct {
	path    string // absolute and clean, with no symbolic link before its last name
	missing bool
	slash   string // "/" if the caller's path must lead to a folder
	dots    bool   // the caller's path ends in "." or "..", which are no entries
	// nameless says that path is a link in /proc to a file that has no path, such as a pipe.
	nameless bool
	// moved says that the kernel would go elsewhere, so the call cannot be left to it.
	moved bool
}

// locate resolves the path in one argument, relative to the descriptor in the one before.
func (c *call) locate(arg int, follow bool) (place, error) {
	text, err := c.text(c.args[arg])
	if err != nil {
		return place{}, err
	}
	return c.resolve(c.int(arg-1), text, follow)
}

// resolve walks a path as the kernel would for the caller, to whom /proc/self means another process than to us.
func (c *call) resolve(dir int, text string, follow bool) (place, error) {
	if text == "" {
		return place{}, unix.ENOENT
	}
	root, err := c.root()
	if err != nil {
		return place{}, err
	}
	p := place{path: root}
	if text[0] != '/' {
		if p.path, err = readlink(c.link(dir)); err != nil || !hasPath(p.path) {
			return place{}, unix.ENOENT
		}
		if p.path, err = c.layout.spell(p.path); err != nil {
			return place{}, err
		}
	}
	if strings.HasSuffix(text, "/") {
		p.slash = "/"
	}
	for rest, links := text, 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		rest = strings.TrimLeft(rest, "/")
		p.dots = name == "." || name == ".."
		if name == ".." && p.path == root {
			continue
		}
		if p.path, err = c.layout.join(p.path, name); err != nil {
			return place{}, err
		}
		if p.path == sharedMemory && rest != "" && c.policy.Temp != "" && c.layout.allowed(sharedMemory) < writable {
			p.path, p.moved = c.policy.Temp, true
		}
		target, err := c.target(p.path)
		switch {
		case errors.Is(err, unix.EINVAL), err == nil && rest == "" && !follow:
			continue
		case errors.Is(err, unix.ENOENT) && rest == "":
			p.missing = true
			return p, nil
		case err != nil:
			return place{}, err
		case links == maxLinks:
			return place{}, unix.ELOOP
		}
		links++
		_, ofProcess := processOf(p.path)
		switch {
		case ofProcess && !hasPath(target) && rest == "":
			p.nameless = true
			return p, nil
		case ofProcess && hasPath(target):
			p.path = "/"
		case target[0] == '/':
			p.path = root
		default:
			p.path = path.Dir(p.path)
		}
		rest = target + "/" + rest
	}
	return p, nil
}

// root returns the caller's root folder.
func (c *call) root() (string, error) {
	if c.capabilities&(1<<unix.CAP_SYS_CHROOT) == 0 {
		return "/", nil
	}
	root, err := readlink(c.proc("root"))
	if err != nil {
		return "", err
	}
	return c.layout.spell(root)
}

// target returns what a symbolic link says to the caller, and EINVAL for any other file.
func (c *call) target(link string) (string, error) {
	switch link {
	case "/proc/self":
		return strconv.Itoa(c.status().number("Tgid", 10)), nil
	case "/proc/thread-self":
		return "self/task/" + strconv.Itoa(c.tid), nil
	}
	target, err := readlink(link)
	if pid, ok := processOf(link); ok && err == nil && !isOurs(pid) {
		return "", unix.EACCES
	}
	return target, err
}

// processOf returns the process in whose folder in /proc a file is.
func processOf(file string) (pid int, ok bool) {
	if !policy.Covers("/proc", file) {
		return 0, false
	}
	name, _, _ := strings.Cut(strings.TrimPrefix(file, "/proc/"), "/")
	pid, err := strconv.Atoi(name)
	return pid, err == nil
}

// hasPath reports whether the text of a link in /proc is a path that leads to its file.
func hasPath(target string) bool {
	return strings.HasPrefix(target, "/") && !strings.HasSuffix(target, deleted)
}

func readlink(link string) (string, error) {
	var buffer [unix.PathMax]byte
	n, err := unix.Readlink(link, buffer[:])
	if err == nil && n == 0 {
		err = unix.ENOENT
	}
	if err != nil {
		return "", err
	}
	return string(buffer[:n]), nil
}

// hold opens the file that a call of the *at family names: by the path in an argument and the
// descriptor before it, or with AT_EMPTY_PATH by that alone. The result is for O_PATH only.
func (c *call) hold(arg, flags int) (int, error) {
	text, err := c.text(c.args[arg])
	if err != nil {
		return -1, err
	}
	if text == "" && flags&unix.AT_EMPTY_PATH != 0 {
		return c.holdDescriptor(c.int(arg - 1))
	}
	p, err := c.resolve(c.int(arg-1), text, flags&unix.AT_SYMLINK_NOFOLLOW == 0 || strings.HasSuffix(text, "/"))
	switch {
	case err != nil:
		return -1, err
	case p.nameless:
		return unix.Open(p.path, unix.O_PATH|unix.O_CLOEXEC, 0)
	}
	fd := -1
	err = c.act(func(uint32) (err error) {
		fd, err = openExactly(unix.AT_FDCWD, p.path+p.slash, unix.O_PATH|unix.O_NOFOLLOW, 0)
		return err
	})
	return fd, err
}

func (c *call) holdDescriptor(theirs int) (int, error) {
	fd, err := unix.Open(c.link(theirs), unix.O_PATH|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) {
		return -1, unix.EBADF
	}
	return fd, err
}

// mayChange returns an error unless the policy allows changing the file that we hold as fd.
func (c *call) mayChange(fd int) error {
	file, err := readlink(ownLink(fd))
	if err != nil {
		return err
	}
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return err
	}
	if !strings.HasPrefix(file, "/") || strings.HasPrefix(file, "/memfd:") && st.Nlink == 0 {
		return nil // It is in no folder.
	}
	if file, err = c.layout.spell(file); err != nil {
		return err
	}
	return refusal(min(c.layout.allowed(file), c.layout.allowed(strings.TrimSuffix(file, deleted))))
}

// refusal returns the error for changing a file with this access, as mounts would give it.
func refusal(a access) error {
	return [...]error{closed: unix.EACCES, readable: unix.EROFS, writable: nil}[a]
}
