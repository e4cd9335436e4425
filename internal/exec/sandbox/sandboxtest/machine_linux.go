package sandboxtest

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The ordinary user, when the tests run as root. No account needs to have these ids.
const (
	userID     = 54321
	ExtraGroup = 54322 // its supplementary group
)

// available reports why this machine cannot stand in for m.
func (m Machine) available() error {
	attr := m.identity()
	if !m.NoNamespaces {
		// Mounting is the test, since some kernels refuse only that.
		attr = Machine{Root: true}.identity()
	}
	_, err := syscall.ForkExec(os.DevNull+"/probe", nil, &syscall.ProcAttr{Sys: attr})
	if !errors.Is(err, unix.ENOTDIR) { // That comes from the exec, so all before it has worked.
		return fmt.Errorf("make a namespace: %w", err)
	}
	if m.NoNamespaces && !m.NoLandlock {
		if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION); errno != 0 {
			return fmt.Errorf("use Landlock: %w", errno)
		}
	}
	return nil
}

func (m Machine) identity() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if m.Root {
		attr.Unshareflags = unix.CLONE_NEWNS // With this, Go also makes every mount private.
	}
	switch isRoot := os.Geteuid() == 0; {
	case isRoot && !m.Root:
		attr.Credential = &syscall.Credential{Uid: userID, Gid: userID, Groups: []uint32{ExtraGroup}}
	case !isRoot && m.Root:
		attr.Cloneflags = unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return attr
}

// attributes returns how to start a process as m's user, and gives that user the home.
func (m Machine) attributes(home string) (*syscall.SysProcAttr, error) {
	attr := m.identity()
	if attr.Credential == nil {
		return attr, nil
	}
	return attr, os.Chown(home, userID, userID)
}

// refuse makes the kernel refuse, to this process and its children, what m lacks. For
// namespaces it answers as the default seccomp profile of a container does.
func (m Machine) refuse(t *testing.T) {
	var filter []unix.SockFilter
	if m.NoLandlock {
		filter = append(filter, refuseCall(unix.SYS_LANDLOCK_CREATE_RULESET, unix.ENOSYS)...)
	}
	if m.NoNamespaces {
		filter = append(filter, refuseCall(unix.SYS_CLONE3, unix.ENOSYS)...)
		for _, call := range []uint32{unix.SYS_UNSHARE, unix.SYS_SETNS, unix.SYS_MOUNT} {
			filter = append(filter, refuseCall(call, unix.EPERM)...)
		}
		const firstArgument = 16
		const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
			unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
		filter = append(filter,
			unix.SockFilter{Code: jumpIfEqual, K: unix.SYS_CLONE, Jf: 3},
			unix.SockFilter{Code: load, K: firstArgument},
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JSET, K: namespaces, Jf: 1},
			unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)})
	}
	if filter == nil {
		return
	}
	filter = append([]unix.SockFilter{{Code: load}}, filter...) // the number of the call
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW})
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if !m.Root {
		_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) // Without it, the next call fails.
	}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC,
		uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		t.Fatalf("install the seccomp filter: %v", errno)
	}
}

const (
	load        = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
	jumpIfEqual = unix.BPF_JMP | unix.BPF_JEQ
)

func refuseCall(call uint32, errno unix.Errno) []unix.SockFilter {
	return []unix.SockFilter{
		{Code: jumpIfEqual, K: call, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(errno)},
	}
}
