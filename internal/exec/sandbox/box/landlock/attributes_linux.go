package landlock

import (
	"encoding/binary"
	"errors"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

// Landlock does not check the calls in this file, so they are made here or refused.

const (
	// maxAttribute is the kernel's limit on the value of an extended attribute.
	maxAttribute = 64 << 10
	// setXFlags is FS_IOC_FSSETXATTR, the newer form of FS_IOC_SETFLAGS.
	setXFlags = 0x401c5820
)

// A finder opens the file that a call names, with O_PATH, and returns the arguments behind those that name it.
type finder func(*call) (fd int, rest []uint64, err error)

// A change sets an attribute of the file that link leads to, even if that is a symbolic link.
type change func(link string) error

// A parser copies the arguments of a change.
type parser func(c *call, args []uint64) (change, error)

// byDescriptor finds the file of f(fd, ...).
func byDescriptor(c *call) (int, []uint64, error) {
	if c.int(0) < 0 {
		return -1, nil, unix.EBADF
	}
	fd, err := c.holdDescriptor(c.int(0))
	return fd, c.args[1:], err
}

// byPath finds the file of f(path, ...).
func byPath(flags int) finder {
	return func(c *call) (int, []uint64, error) {
		c.arrange(workingDirectory, 0, 1, 2, 3, 4)
		fd, err := c.hold(1, flags)
		return fd, c.args[2:], err
	}
}

// byPathAt finds the file of f(dir, path, ...), whose flags are in an argument, unless that is 0.
func byPathAt(flagsArg int) finder {
	return func(c *call) (int, []uint64, error) {
		var flags int
		if flagsArg != 0 {
			flags = c.int(flagsArg)
		}
		if flags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0 {
			return -1, nil, unix.EINVAL
		}
		fd, err := c.hold(1, flags)
		return fd, c.args[2:], err
	}
}

// orDescriptor is for the calls that set times, which take a null path to mean the descriptor itself.
func orDescriptor(find finder) finder {
	return func(c *call) (int, []uint64, error) {
		if c.args[1] != 0 {
			return find(c)
		}
		fd, _, err := byDescriptor(c)
		return fd, c.args[2:], err
	}
}

// attribute returns the handler of a call that changes an attribute.
func attribute(find finder, parse parser) handler {
	return func(c *call) error {
		fd, args, err := find(c)
		if err != nil && c.isStranger() {
			return errProceed
		}
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		apply, err := parse(c, args)
		if err != nil {
			return err
		}
		if err := c.mayChange(fd); err != nil {
			return err
		}
		return c.act(func(uint32) error { return apply(ownLink(fd)) })
	}
}

// isStranger reports whether the caller has become a user who owns nothing that is hidden or
// frozen, so that the kernel keeps it from changing those. Without CAP_SYS_PTRACE we cannot read
// the memory of such a caller, which is what root's apt or su starts in a container.
func (c *call) isStranger() bool {
	status := c.status()
	uid := status.number("Uid", 10)
	if c.policy.Level != policy.Host || uid <= 0 || uid == own().uid || status.number("CapEff", 16) != 0 {
		return false
	}
	return !slices.ContainsFunc(slices.Concat(c.policy.Hidden, c.policy.Frozen), func(file string) bool {
		var st unix.Stat_t
		return unix.Lstat(file, &st) == nil && int(st.Uid) == uid
	})
}

func setMode(_ *call, args []uint64) (change, error) {
	return func(link string) error { return unix.Chmod(link, uint32(args[0])&0o7777) }, nil
}

func setOwner(_ *call, args []uint64) (change, error) {
	return func(link string) error { return unix.Chown(link, int(int32(args[0])), int(int32(args[1]))) }, nil
}

func setSize(_ *call, args []uint64) (change, error) {
	return func(link string) error { return unix.Truncate(link, int64(args[0])) }, nil
}

// setTimes parses two times, each in seconds and then in parts of this many nanoseconds. With 0 they have no parts.
func setTimes(unit int64) parser {
	return func(c *call, args []uint64) (change, error) {
		var times []unix.Timespec // With none, it is now.
		size := 8 * int(1+min(unit, 1))
		if args[0] != 0 {
			data, err := c.read(args[0], 2*size)
			if err != nil {
				return nil, err
			}
			for field := range slices.Chunk(data, size) {
				seconds, parts := binary.NativeEndian.Uint64(field), binary.NativeEndian.Uint64(field[size-8:])
				times = append(times, unix.Timespec{Sec: int64(seconds), Nsec: int64(parts) * unit})
			}
		}
		return func(link string) error { return unix.UtimesNanoAt(unix.AT_FDCWD, link, times, 0) }, nil
	}
}

// setExtended parses name, value, size, flags.
func setExtended(c *call, args []uint64) (change, error) {
	if args[2] > maxAttribute {
		return nil, unix.E2BIG
	}
	name, nameErr := c.text(args[0])
	value, valueErr := c.read(args[1], int(args[2]))
	return func(link string) error { return unix.Setxattr(link, name, value, int(int32(args[3]))) }, errors.Join(nameErr, valueErr)
}

func removeExtended(c *call, args []uint64) (change, error) {
	name, err := c.text(args[0])
	return func(link string) error { return unix.Removexattr(link, name) }, err
}

// setFlags parses the request and the argument of chattr's ioctl, which needs no descriptor for writing.
func setFlags(c *call, args []uint64) (change, error) {
	request, size := uint32(args[0]), 4
	if request == setXFlags {
		size = 28
	}
	value, err := c.read(args[1], size)
	return func(link string) error {
		var st unix.Stat_t
		if err := unix.Stat(link, &st); err != nil {
			return err
		}
		if kind := st.Mode & unix.S_IFMT; kind != unix.S_IFREG && kind != unix.S_IFDIR {
			return unix.ENOTTY
		}
		fd, err := unix.Open(link, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		_, err = ioctl(fd, uintptr(request), unsafe.Pointer(&value[0]))
		return err
	}, err
}
