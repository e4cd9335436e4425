package isolate

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// abiSockets is the first version of Landlock that knows of connections to Unix sockets.
const abiSockets = 9

// closeSockets keeps the calling thread from the machine's Unix sockets in folders that are
// only readable, since a read-only mount does not. An older kernel has no means to.
// Sockets that its own commands make stay open anywhere.
func closeSockets(r root, writable []string) error {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 || abi < abiSockets {
		return nil
	}
	// Any ruleset forbids moving a file to another folder, unless it allows that itself.
	const move, connect = unix.LANDLOCK_ACCESS_FS_REFER, unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	attr := unix.LandlockRulesetAttr{Handled_access_fs: move | connect}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return os.NewSyscallError("landlock_create_ruleset", errno)
	}
	defer unix.Close(int(ruleset))
	if err := allow(ruleset, r, "/", move); err != nil {
		return err
	}
	for _, path := range writable {
		if err := allow(ruleset, r, path, connect); err != nil {
			return err
		}
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return os.NewSyscallError("landlock_restrict_self", errno)
	}
	return nil
}

func allow(ruleset uintptr, r root, path string, access uint64) error {
	fd, err := r.open(path)
	if err != nil {
		return nil // The path has been left out of the root.
	}
	defer unix.Close(fd)
	rule := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(fd)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		return os.NewSyscallError("landlock_add_rule", errno)
	}
	return nil
}
