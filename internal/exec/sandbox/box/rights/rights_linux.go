package rights

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// A set has one bit for each capability.
type set uint64

// unhiding are the capabilities with which root would get at a hidden file or at the
// host's memory.
const unhiding set = 1<<unix.CAP_SYS_ADMIN | // unmounting, and much else
	1<<unix.CAP_SYS_PTRACE | 1<<unix.CAP_PERFMON | 1<<unix.CAP_BPF | // other processes' memory
	1<<unix.CAP_DAC_READ_SEARCH | // open_by_handle_at; CAP_DAC_OVERRIDE does the rest of its work
	1<<unix.CAP_SYS_RAWIO | 1<<unix.CAP_MKNOD | // raw memory and disks
	1<<unix.CAP_SYS_MODULE | 1<<unix.CAP_SYS_BOOT // code in the kernel

// owning are the capabilities with which root works on other users' files. They open no
// file that a mount or Landlock closes.
const owning set = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID

// Drop takes every capability, except that root can still work on other users' files.
func Drop() error { return takeFromRoot(^owning) }

// Limit takes from root only what would undo the hiding of files and of the host's memory.
// From anyone else it takes every capability.
func Limit() error { return takeFromRoot(unhiding) }

func takeFromRoot(taken set) error {
	if os.Geteuid() != 0 {
		taken = ^set(0)
	}
	return take(taken)
}

// Has reports whether the calling thread has all of these capabilities.
func Has(capabilities ...int) bool {
	var data [2]unix.CapUserData
	if unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &data[0]) != nil {
		return false
	}
	for _, c := range capabilities {
		if data[c/32].Effective&(1<<(c%32)) == 0 {
			return false
		}
	}
	return true
}

func take(taken set) error {
	if err := unbound(taken); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var data [2]unix.CapUserData
	if err := unix.Capget(&header, &data[0]); err != nil {
		return os.NewSyscallError("capget", err)
	}
	for i := range data {
		bits := uint32(taken >> (32 * i))
		data[i].Effective &^= bits
		data[i].Permitted &^= bits
		data[i].Inheritable &^= bits // The kernel then takes them from the ambient set too.
	}
	return os.NewSyscallError("capset", unix.Capset(&header, &data[0]))
}

// unbound keeps an exec from giving capabilities back.
func unbound(taken set) error {
	if !Has(unix.CAP_SETPCAP) {
		return unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	}
	for c := range 64 {
		if taken&(1<<c) == 0 {
			continue
		}
		err := unix.Prctl(unix.PR_CAPBSET_DROP, uintptr(c), 0, 0, 0)
		if err != nil && !errors.Is(err, unix.EINVAL) { // The kernel does not have that one.
			return err
		}
	}
	return nil
}

// Nest makes a child of root start in a new user namespace, in which every user and group
// is itself. There it may make namespaces and mounts, but cannot undo those that it found.
func Nest(attr *syscall.SysProcAttr) {
	attr.Cloneflags |= unix.CLONE_NEWUSER
	attr.UidMappings = identity("/proc/self/uid_map")
	attr.GidMappings = identity("/proc/self/gid_map")
	setgroups, _ := os.ReadFile("/proc/self/setgroups")
	attr.GidMappingsEnableSetgroups = bytes.HasPrefix(setgroups, []byte("allow"))
}

// CanNest reports whether the calling thread is root's, and can start a child as [Nest] says.
func CanNest() bool {
	if os.Geteuid() != 0 {
		return false
	}
	var attr syscall.SysProcAttr
	Nest(&attr)
	// This path cannot exist. ENOTDIR comes from the exec, and so proves that the fork worked.
	_, err := syscall.ForkExec(os.DevNull+"/probe", nil, &syscall.ProcAttr{Sys: &attr})
	return errors.Is(err, unix.ENOTDIR)
}

// identity maps each id of our own namespace to itself.
func identity(path string) (ids []syscall.SysProcIDMap) {
	text, _ := os.ReadFile(path) // Without it, the kernel has no user namespaces and refuses the clone.
	for line := range bytes.Lines(text) {
		fields := bytes.Fields(line)
		first, _ := strconv.Atoi(string(fields[0]))
		size, _ := strconv.Atoi(string(fields[2]))
		ids = append(ids, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: size})
	}
	return ids
}
