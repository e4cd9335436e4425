package landlock

import (
	"os"

	"golang.org/x/sys/unix"
)

// LimitUnixSockets is for a box that has namespaces, whose read-only mounts do not close the
// machine's Unix sockets. It lets the calling thread connect only to those in the writable
// paths beneath the descriptor root, and to those that its own commands make. Before ABI 9
// it does nothing.
func LimitUnixSockets(root int, writable []string) error {
	if abi, _ := ABI(); abi < abiUnix { // Without Landlock it is 0.
		return nil
	}
	// Any ruleset forbids moving a file to another folder, unless it allows that itself.
	const move, connect = unix.LANDLOCK_ACCESS_FS_REFER, unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	r, err := createRuleset(unix.LandlockRulesetAttr{Handled_access_fs: move | connect})
	if err != nil {
		return err
	}
	defer unix.Close(r.fd)
	allow := func(path string, rights uint64) error {
		fd, err := openExactly(root, "."+path, unix.O_PATH, 0)
		if err != nil {
			return nil // The path has been left out of the root.
		}
		defer unix.Close(fd)
		return os.NewSyscallError("landlock_add_rule", r.addRule(fd, rights))
	}
	if err := allow("/", move); err != nil {
		return err
	}
	for _, path := range writable {
		if err := allow(path, connect); err != nil {
			return err
		}
	}
	return r.enforce()
}
