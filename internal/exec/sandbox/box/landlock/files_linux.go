package landlock

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

// Landlock checks all the calls in this file, so each may be left to the kernel. They are
// made here only if they fall into the gap between the policy and the grants.

// openFlags are those that open knows. It ignores any others, but openat2 would not.
const openFlags = unix.O_ACCMODE | unix.O_APPEND | unix.O_ASYNC | unix.O_CREAT | unix.O_DIRECT | unix.O_EXCL | unix.O_NOATIME |
	unix.O_NOCTTY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_SYNC | unix.O_TMPFILE | unix.O_TRUNC

// openat(dir, path, flags, mode)
func openat(c *call) error {
	flags := c.int(2)
	const exclusive = unix.O_CREAT | unix.O_EXCL
	p, err := c.locate(1, flags&unix.O_NOFOLLOW == 0 && flags&exclusive != exclusive)
	if err != nil || p.nameless || p.missing && flags&unix.O_CREAT == 0 && !p.moved {
		return errProceed
	}
	need := readable
	if p.missing || flags&(unix.O_ACCMODE|unix.O_TRUNC) != 0 {
		need = writable
	}
	allowed := c.layout.allowed(p.path)
	switch {
	case policy.Covers("/proc", p.path):
		return c.openInProc(p, flags)
	case c.network != nil && policy.Covers("/dev", p.path) && allowed < need:
		return c.openTerminal(p, flags)
	case allowed < need && c.guards(p.path):
		return refusal(allowed) // A granted file may have been moved here from outside.
	case allowed < need, !p.moved && c.grants.cover(p.path, need):
		return errProceed
	case p.missing && c.mayEnter(p) != nil:
		return c.mayEnter(p)
	}
	c.grants.note(p.path)
	return c.open(p, flags, uint32(c.args[3]))
}

// guards reports whether a file is beneath a hidden or a frozen path.
func (c *call) guards(file string) bool {
	above := func(named string) bool { return policy.Covers(named, file) }
	return slices.ContainsFunc(c.layout.policy.Hidden, above) || slices.ContainsFunc(c.layout.policy.Frozen, above)
}

// open opens a place that has been checked, and answers with it.
func (c *call) open(p place, flags int, mode uint32) error {
	if flags&unix.O_CREAT != 0 && c.mayEnter(p) != nil {
		if flags&unix.O_EXCL != 0 {
			return unix.EEXIST
		}
		flags &^= unix.O_CREAT // The file may be gone by now.
	}
	unnamed := flags&unix.O_TMPFILE == unix.O_TMPFILE
	if flags&unix.O_CREAT == 0 && !unnamed {
		mode = 0
	}
	var fd int
	err := c.act(func(umask uint32) (err error) {
		mode &= 0o7777 &^ umask
		fd, err = openExactly(unix.AT_FDCWD, p.path+p.slash, flags&openFlags|unix.O_NOCTTY, mode)
		if err == nil && (p.missing || unnamed) {
			unmask(fd, mode)
		}
		return err
	})
	if err != nil {
		return err
	}
	return c.returnsFile(fd, flags)
}

// unmask gives a new file the bits of mode that the box's umask has taken. All threads share that.
func unmask(fd int, mode uint32) {
	var st unix.Stat_t
	if taken := mode & own().umask; taken != 0 && unix.Fstat(fd, &st) == nil {
		_ = unix.Chmod(ownLink(fd), st.Mode&0o7777|taken) // Some file systems have no modes.
	}
}

// mayEnter returns an error unless the policy allows making, replacing and removing the entry at p.
func (c *call) mayEnter(p place) error {
	if err := refusal(min(c.layout.allowed(p.path), c.layout.allowed(path.Dir(p.path)))); err != nil {
		return err
	}
	if c.layout.pinned(p.path) {
		return unix.EBUSY
	}
	return nil
}

// inGap reports whether a change to the entry at p can only be made here.
func (c *call) inGap(p place) bool {
	dir := path.Dir(p.path)
	return !p.dots && c.layout.allowed(dir) == writable && (p.moved || !c.grants.cover(dir, writable))
}

// inFolder runs f with the caller's credentials, on the folder and the name of a place that has been checked.
func (c *call) inFolder(p place, f func(dir int, name string, umask uint32) error) error {
	c.grants.note(p.path)
	return c.act(func(umask uint32) error {
		dir, err := openFolder(p)
		if err != nil {
			return err
		}
		defer unix.Close(dir)
		return f(dir, p.name(), umask)
	})
}

func openFolder(p place) (int, error) {
	return openExactly(unix.AT_FDCWD, path.Dir(p.path), unix.O_PATH|unix.O_DIRECTORY, 0)
}

func (p place) name() string { return path.Base(p.path) + p.slash }

// create makes the entry that an argument names. A folder may stand where a hidden path leads through.
func (c *call) create(arg int, folder bool, mode uint32, f func(dir int, name string, mode uint32) error) error {
	p, err := c.locate(arg, false)
	if err != nil || !p.missing || !c.inGap(p) {
		return errProceed
	}
	if err := c.mayEnter(p); err != nil && (!folder || !errors.Is(err, unix.EBUSY)) {
		return err
	}
	// A grant would cover the hidden path that leads through a pinned folder.
	wantsSpare := folder && c.layout.hasGap(path.Dir(p.path), readable) && !c.layout.pinned(p.path)
	return c.inFolder(p, func(dir int, name string, umask uint32) error {
		mode &^= umask
		if wantsSpare && c.grants.spares.place(dir, name, mode) {
			return nil
		}
		if err := f(dir, name, mode); err != nil || mode&own().umask == 0 {
			return err
		}
		if fd, err := openExactly(dir, name, unix.O_PATH, 0); err == nil {
			defer unix.Close(fd)
			if c.mayChange(fd) == nil {
				unmask(fd, mode)
			}
		}
		return nil
	})
}

// mkdirat(dir, path, mode)
func mkdirat(c *call) error { return c.create(1, true, uint32(c.args[2]), unix.Mkdirat) }

// mknodat(dir, path, mode, device)
func mknodat(c *call) error {
	return c.create(1, false, uint32(c.args[2]), func(dir int, name string, mode uint32) error {
		return unix.Mknodat(dir, name, mode, c.int(3))
	})
}

// symlinkat(target, dir, path)
func symlinkat(c *call) error {
	return c.create(2, false, 0, func(dir int, name string, _ uint32) error {
		target, err := c.text(c.args[0])
		if err != nil {
			return err
		}
		return unix.Symlinkat(target, dir, name)
	})
}

// unlinkat(dir, path, flags)
func unlinkat(c *call) error {
	p, err := c.locate(1, false)
	switch {
	case err != nil, p.missing && !p.moved, !c.inGap(p):
		return errProceed
	case c.mayEnter(p) != nil:
		return c.mayEnter(p)
	}
	return c.inFolder(p, func(dir int, name string, _ uint32) error { return unix.Unlinkat(dir, name, c.int(2)) })
}

// renameat2(fromDir, from, toDir, to, flags)
func renameat2(c *call) error {
	from, err := c.locate(1, false)
	if err != nil || from.missing || from.dots {
		return errProceed
	}
	to, err := c.locate(3, false)
	if err != nil || to.dots || !c.inGap(from) && !c.inGap(to) {
		return errProceed
	}
	if err := errors.Join(c.mayEnter(from), c.mayEnter(to)); err != nil {
		return err
	}
	return c.inFolder(to, func(toDir int, name string, _ uint32) error {
		fromDir, err := openFolder(from)
		if err != nil {
			return err
		}
		defer unix.Close(fromDir)
		return unix.Renameat2(fromDir, from.name(), toDir, name, uint(uint32(c.args[4])))
	})
}

// linkat(fromDir, from, toDir, to, flags)
func linkat(c *call) error {
	to, err := c.locate(3, false)
	if err != nil || !to.missing {
		return errProceed
	}
	flags := c.int(4) & unix.AT_EMPTY_PATH
	if c.int(4)&unix.AT_SYMLINK_FOLLOW == 0 {
		flags |= unix.AT_SYMLINK_NOFOLLOW
	}
	// The link is made here even between two granted folders, which saves asking where the file is.
	from, err := c.hold(1, flags)
	if err != nil {
		return errProceed
	}
	defer unix.Close(from)
	if err := c.mayEnter(to); err != nil {
		return err
	}
	if c.mayChange(from) != nil {
		return unix.EXDEV // Programs then make a copy.
	}
	return c.inFolder(to, func(dir int, name string, _ uint32) error {
		return unix.Linkat(unix.AT_FDCWD, ownLink(from), dir, name, unix.AT_SYMLINK_FOLLOW)
	})
}

// execveat(dir, path, ...) cannot be made for a command. If Landlock is about to refuse a program
// that the policy allows, this says why on the caller's standard error.
func execveat(c *call) error {
	p, err := c.locate(1, true)
	if err != nil || p.missing || p.nameless || c.layout.allowed(p.path) == closed || c.grants.cover(p.path, readable) {
		return errProceed
	}
	c.grants.note(p.path)
	if unix.Access(p.path, unix.X_OK) != nil {
		return errProceed
	}
	fd, err := unix.Open(c.link(2), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return errProceed
	}
	defer unix.Close(fd)
	if held, _ := readlink(ownLink(fd)); !strings.HasPrefix(held, "pipe:") || !c.waiting() {
		return errProceed
	}
	if pipe, err := unix.Open(ownLink(fd), unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err == nil {
		_, _ = unix.Write(pipe, fmt.Appendf(nil, tooNew, p.path)) // The pipe may be full.
		unix.Close(pipe)
	}
	return errProceed
}

const tooNew = "[The sandbox cannot run %q until the next command; run it again there. Without namespaces, that holds for " +
	`what is new beside the host's data or config. "sandbox.level": "off" in the host's config lifts it.]` + "\n"
