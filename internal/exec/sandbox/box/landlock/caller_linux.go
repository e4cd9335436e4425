package landlock

import (
	"bytes"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// textChunk is how much of a text is read at once. It divides the size of a page, so a
// read never reaches into one that is not mapped.
const textChunk = 512

// A caller is the thread that has made a call.
type caller struct{ tid int }

// read copies n bytes of the caller's memory.
func (c caller) read(address uint64, n int) ([]byte, error) {
	data := make([]byte, n)
	return data, c.transfer(unix.ProcessVMReadv, address, data)
}

func (c caller) write(address uint64, data []byte) error {
	return c.transfer(unix.ProcessVMWritev, address, data)
}

func (c caller) transfer(move func(int, []unix.Iovec, []unix.RemoteIovec, uint) (int, error), address uint64, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	local := []unix.Iovec{{Base: &data[0]}}
	local[0].SetLen(len(data))
	n, err := move(c.tid, local, []unix.RemoteIovec{{Base: uintptr(address), Len: len(data)}}, 0)
	if err == nil && n < len(data) {
		return unix.EFAULT
	}
	return err
}

// text copies a C string, such as a path.
func (c caller) text(address uint64) (string, error) {
	var text []byte
	for len(text) < unix.PathMax {
		next := address + uint64(len(text))
		chunk, err := c.read(next, int(textChunk-next%textChunk))
		if err != nil {
			return "", err
		}
		chunk, _, ended := bytes.Cut(chunk, []byte{0})
		text = append(text, chunk...)
		if ended {
			return string(text), nil
		}
	}
	return "", unix.ENAMETOOLONG
}

// proc returns the path of an entry in the caller's folder in /proc.
func (c caller) proc(entry string) string { return "/proc/" + strconv.Itoa(c.tid) + "/" + entry }

// link returns the link to one of the caller's descriptors, or to its working directory.
func (c caller) link(fd int) string {
	if fd == unix.AT_FDCWD {
		return c.proc("cwd")
	}
	return c.proc("fd/" + strconv.Itoa(fd))
}

// ownLink returns a path that leads to the very file that we hold as fd.
func ownLink(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// A record is a file of /proc with one "name: value" to a line. It is empty if the process has gone.
type record string

func readRecord(dir int, path string) record {
	fd, err := unix.Openat(dir, path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	text := []byte{'\n'}
	for buffer := make([]byte, 2048); ; {
		n, _ := unix.Read(fd, buffer)
		text = append(text, buffer[:max(n, 0)]...)
		if n < len(buffer) {
			return record(text)
		}
	}
}

func (c caller) status() record { return readRecord(unix.AT_FDCWD, c.proc("status")) }

// describe returns the flags and the position of one of the caller's descriptors.
func (c caller) describe(fd int) record {
	return readRecord(unix.AT_FDCWD, c.proc("fdinfo/"+strconv.Itoa(fd)))
}

func (r record) numbers(name string, base int) (numbers []int) {
	_, rest, _ := strings.Cut(string(r), "\n"+name+":")
	line, _, _ := strings.Cut(rest, "\n")
	for field := range strings.FieldsSeq(line) {
		n, _ := strconv.ParseInt(field, base, 64)
		numbers = append(numbers, int(n))
	}
	return numbers
}

// number returns the last number of a line, or -1. Of the ids, that is the one for files.
func (r record) number(name string, base int) int {
	numbers := r.numbers(name, base)
	if len(numbers) == 0 {
		return -1
	}
	return numbers[len(numbers)-1]
}

// credentials decide what a thread may do to files.
type credentials struct {
	uid, gid     int
	groups       []int
	capabilities uint64
	umask        uint32
}

func (r record) credentials() credentials {
	return credentials{
		uid:          r.number("Uid", 10),
		gid:          r.number("Gid", 10),
		groups:       r.numbers("Groups", 10),
		capabilities: uint64(r.number("CapEff", 16)),
		umask:        uint32(r.number("Umask", 8)),
	}
}

// own returns the box's credentials. The main thread never takes on any others.
var own = sync.OnceValue(func() credentials { return caller{os.Getpid()}.status().credentials() })

// act runs f with the caller's credentials, and passes it the caller's umask.
func (c *call) act(f func(umask uint32) error) error {
	status := c.status()
	if status == "" || !c.waiting() {
		return unix.ESRCH
	}
	theirs, ours := status.credentials(), own()
	// In a user namespace of its own, a caller shows capabilities that it does not have here.
	theirs.capabilities &= c.capabilities
	if theirs.uid != 0 {
		theirs.capabilities = 0
	}
	if theirs.sameIDs(ours) && theirs.capabilities == ours.capabilities {
		return f(theirs.umask)
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := theirs.assume(ours)
	if err == nil {
		err = f(theirs.umask)
	}
	if setEffective(ours.capabilities) != nil || ours.assume(theirs) != nil {
		panic("landlock: a thread cannot get its own credentials back")
	}
	return err
}

func (c credentials) sameIDs(other credentials) bool {
	return c.uid == other.uid && c.gid == other.gid && slices.Equal(c.groups, other.groups)
}

// assume gives c to the calling thread alone, which has old.
func (c credentials) assume(old credentials) error {
	if !slices.Equal(c.groups, old.groups) {
		// Package unix sets the groups of all threads.
		groups := make([]uint32, len(c.groups)+1)
		for i, group := range c.groups {
			groups[i] = uint32(group)
		}
		if _, _, errno := unix.RawSyscall(unix.SYS_SETGROUPS, uintptr(len(c.groups)), uintptr(unsafe.Pointer(&groups[0])), 0); errno != 0 {
			return errno
		}
	}
	if !c.sameIDs(old) {
		// These report no error. The caller got its ids with capabilities that we have too.
		_ = unix.Setfsgid(c.gid)
		_ = unix.Setfsuid(c.uid)
	}
	return setEffective(c.capabilities)
}

func capabilities() (*unix.CapUserHeader, *[2]unix.CapUserData, error) {
	header, sets := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, new([2]unix.CapUserData)
	return header, sets, os.NewSyscallError("capget", unix.Capget(header, &sets[0]))
}

func setEffective(effective uint64) error {
	header, sets, err := capabilities()
	if err != nil {
		return err
	}
	sets[0].Effective, sets[1].Effective = uint32(effective), uint32(effective>>32)
	return unix.Capset(header, &sets[0])
}
