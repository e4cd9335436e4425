package landlock

import (
	"encoding/binary"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

const (
	// maxAncestors limits how far a process's descent is followed.
	maxAncestors = 1024
	// maxListing limits how much of /proc one call lists.
	maxListing = 32 << 10
	// terminals is the folder of the ends of pseudo-terminals that programs run on.
	terminals = "/dev/pts"
)

// isOurs reports whether a process or a thread descends from the box.
func isOurs(pid int) bool {
	for range maxAncestors {
		pid = caller{pid}.status().number("PPid", 10)
		if pid == os.Getpid() {
			return true
		}
		if pid <= 1 {
			break
		}
	}
	return false
}

// isOurGroup reports whether a process group is the commands'. All its processes are in
// one session, and each command begins a new one, so any of them can tell.
func isOurGroup(group int) bool {
	inGroup := func(pid int) bool {
		actual, err := unix.Getpgid(pid)
		return err == nil && actual == group
	}
	if inGroup(group) {
		return isOurs(group)
	}
	for _, name := range namesIn("/proc") {
		if pid, err := strconv.Atoi(name); err == nil && inGroup(pid) {
			return isOurs(pid)
		}
	}
	return false
}

func namesIn(dir string) []string {
	f, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	names, _ := f.Readdirnames(-1) // What is missed is refused.
	return names
}

// onProcess returns the handler of a call that names a process in an argument, or a group by a
// negative number. It decides by a register, so the kernel may go on. Others' processes do not exist.
func onProcess(arg int) handler {
	return func(c *call) error {
		pid := c.int(arg)
		itself := pid == 0 || unix.Tgkill(pid, c.tid, 0) == nil
		if itself || pid > 0 && isOurs(pid) || pid < -1 && isOurGroup(-pid) {
			return errProceed
		}
		return unix.ESRCH
	}
}

// openInProc opens the list of processes, or a file of one of ours, for reading.
// At the level workspace, Landlock could grant those only together with everybody's.
func (c *call) openInProc(p place, flags int) error {
	if c.policy.Level == policy.Host || flags&(unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC) != 0 {
		return errProceed
	}
	if p.path == "/proc" {
		return c.open(p, flags, 0)
	}
	pid, ok := processOf(p.path)
	if !ok {
		return errProceed
	}
	// The folder stays that process's, even if its number is given to another.
	folder := "/proc/" + strconv.Itoa(pid)
	dir, err := openExactly(unix.AT_FDCWD, folder, unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	if !isOurs(pid) {
		return unix.ENOENT
	}
	var fd int
	err = c.act(func(uint32) (err error) {
		fd, err = openExactly(dir, "."+strings.TrimPrefix(p.path, folder)+p.slash, flags&openFlags, 0)
		return err
	})
	if err != nil {
		return err
	}
	return c.returnsFile(fd, flags)
}

// getdents64(fd, buffer, size) leaves others' processes out of /proc. That is a courtesy to
// ps and ls, and keeps no secret: stat tells whether a number is in use.
func getdents64(c *call) error {
	if dir, _ := readlink(c.link(c.int(0))); dir != "/proc" || c.int(0) < 0 {
		return errProceed
	}
	theirs := c.describe(c.int(0))
	fd, err := unix.Open("/proc", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if _, err := unix.Seek(fd, int64(theirs.number("pos", 10)), unix.SEEK_SET); err != nil {
		return err
	}
	var kept []byte
	for buffer, n := make([]byte, min(uint32(c.args[2]), maxListing)), -1; n != 0 && len(kept) == 0; {
		if n, err = unix.Getdents(fd, buffer); err != nil {
			return err
		}
		kept = ourEntries(buffer[:n])
	}
	// Our descriptor takes the place of the caller's, since it has the new position.
	if err := c.replace(c.int(0), fd, theirs.number("flags", 8)); err != nil {
		return err
	}
	if err := c.write(c.args[1], kept); err != nil {
		return err
	}
	return c.returns(len(kept))
}

func ourEntries(entries []byte) (kept []byte) {
	const sizeAt, nameAt = 16, 19 // in struct linux_dirent64
	for len(entries) > 0 {
		entry := entries[:binary.NativeEndian.Uint16(entries[sizeAt:])]
		entries = entries[len(entry):]
		if pid, err := strconv.Atoi(unix.ByteSliceToString(entry[nameAt:])); err != nil || isOurs(pid) {
			kept = append(kept, entry...)
		}
	}
	return kept
}

// openTerminal opens a pseudo-terminal whose other end the caller or its parent holds.
// Landlock could grant it only together with those of the people who are logged in.
func (c *call) openTerminal(p place, flags int) error {
	index, err := strconv.Atoi(p.name())
	if err != nil || path.Dir(p.path) != terminals {
		return errProceed
	}
	holds := func(pid int) bool {
		process := caller{pid}
		return isOurs(pid) && slices.ContainsFunc(namesIn(process.proc("fd")), func(name string) bool {
			fd, _ := strconv.Atoi(name)
			return process.describe(fd).number("tty-index", 10) == index
		})
	}
	if index < 0 || !holds(c.tid) && !holds(c.status().number("PPid", 10)) {
		return errProceed
	}
	return c.open(p, flags, 0)
}

// sigaction(SIGCHLD, action, ...) adds SA_RESTART to a handler. A signal can interrupt a call
// until we have received it, and no program expects that of mkdir or readdir. This is the
// one signal that comes all the time, and dash handles it without the flag.
func sigaction(c *call) error {
	const flagsAt, ignore, restart = 8, 1, 0x10000000
	action, err := c.read(c.args[1], 2*flagsAt)
	if err != nil {
		return errProceed
	}
	function, flags := binary.NativeEndian.Uint64(action), binary.NativeEndian.Uint64(action[flagsAt:])
	if function > ignore && flags&restart == 0 && c.waiting() {
		_ = c.write(c.args[1]+flagsAt, binary.NativeEndian.AppendUint64(nil, flags|restart)) // It may be read-only.
	}
	return errProceed
}
