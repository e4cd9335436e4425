package sandbox

import (
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/box/rights"
	"github.com/troupe/troupe/internal/exec/sandbox/mounts"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

// hostAttr gives a box at the level host a mount namespace, and leaves it all others.
//
// Root stays in the machine's user namespace if it may mount there, because low ports
// and the like cannot be had from any other.
func hostAttr(policy.Policy) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS}
	uid := os.Geteuid()
	switch {
	case uid == 0 && rights.Has(unix.CAP_SYS_ADMIN):
	case uid == 0 && rights.Has(unix.CAP_SETUID, unix.CAP_SETGID):
		rights.Nest(attr)
	default:
		attr.Cloneflags |= unix.CLONE_NEWUSER
		mapOwnIDs(attr)
		attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT, unix.CAP_DAC_OVERRIDE, unix.CAP_SETPCAP}
	}
	return attr
}

// mapOwnIDs names only our own user and group in a new user namespace, which needs no capability.
func mapOwnIDs(attr *syscall.SysProcAttr) {
	uid, gid := os.Geteuid(), os.Getegid()
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
}

// retireBehindMounts retires the boxes at the level host if the machine's mounts have
// changed without them. Under systemd that does not happen, since its mounts propagate.
func (b *boxes) retireBehindMounts() (err error) {
	if b.mounts == nil {
		b.mounts, err = mounts.NewWatch()
		return err
	}
	if !b.mounts.Changed() {
		return nil
	}
	list, _ := mounts.List() // In doubt, the boxes are retired.
	if slices.ContainsFunc(list, func(m mounts.Mount) bool { return m.Point == "/" && m.Propagates }) {
		return nil
	}
	for key, s := range b.current {
		if s.level != policy.Host {
			continue
		}
		delete(b.current, key)
		if s.users == 0 {
			b.end(s)
		}
	}
	return nil
}
