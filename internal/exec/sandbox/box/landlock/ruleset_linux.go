package landlock

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	readRights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE |
		unix.LANDLOCK_ACCESS_FS_READ_DIR | unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	// fileRights are all that a rule for anything but a folder may have.
	fileRights = readRights&^unix.LANDLOCK_ACCESS_FS_READ_DIR |
		unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	// leastRights are all that abiLeast knows.
	leastRights = unix.LANDLOCK_ACCESS_FS_REFER<<1 - 1
)

// maxGrantedSize limits the data files that get a grant of their own, since that would keep
// their space in use after they are removed. The box opens the larger ones.
const maxGrantedSize = 1 << 20

// A ruleset collects the grants of a domain.
type ruleset struct {
	fd      int
	handled uint64 // the rights to files that are refused unless they are granted
	// sockets is whether a grant includes the Unix sockets beneath it.
	sockets bool
}

func (s *Sandbox) newRuleset() (ruleset, error) {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: leastRights}
	if s.abi >= abiTruncate {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if s.abi >= abiUnix {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	}
	// At the level workspace the box makes every connection, so a command is granted none.
	if s.network != nil && s.abi >= abiTCP {
		attr.Handled_access_net = unix.LANDLOCK_ACCESS_NET_CONNECT_TCP
	}
	if s.network != nil && s.abi >= abiUnix {
		attr.Scoped = unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	r, err := createRuleset(attr)
	r.sockets = s.network == nil
	return r, err
}

func createRuleset(attr unix.LandlockRulesetAttr) (ruleset, error) {
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return ruleset{}, os.NewSyscallError("landlock_create_ruleset", errno)
	}
	return ruleset{fd: int(fd), handled: attr.Handled_access_fs}, nil
}

// addRule grants rights to the file that is open as fd, and to all beneath it.
func (r ruleset) addRule(fd int, rights uint64) error {
	rule := unix.LandlockPathBeneathAttr{Allowed_access: rights, Parent_fd: int32(fd)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE,
		uintptr(r.fd), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}

// add grants a to the file at path and all beneath it, and returns which file that is.
// What cannot be reached without a symbolic link gets nothing, and is the zero value.
func (r ruleset) add(path string, a access) (identity, error) {
	fd, err := openExactly(unix.AT_FDCWD, path, unix.O_PATH, 0)
	if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOSYS) {
		return identity{}, &os.PathError{Op: "openat2", Path: path, Err: err}
	}
	var st unix.Stat_t
	if err == nil {
		defer unix.Close(fd)
		err = unix.Fstat(fd, &st)
	}
	if err != nil {
		return identity{}, nil // Commands cannot reach it either.
	}
	if st.Mode&(unix.S_IFMT|0o111) == unix.S_IFREG && st.Size > maxGrantedSize {
		return identity{}, nil
	}
	rights := r.handled
	if a < writable {
		rights &= readRights
	}
	if st.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= fileRights
	}
	if !r.sockets {
		rights &^= unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	}
	err = r.addRule(fd, rights)
	if err != nil && !errors.Is(err, unix.EBADFD) { // Landlock leaves a file such as a namespace's alone.
		return identity{}, fmt.Errorf("grant %s: %w", path, err)
	}
	return identify(&st), nil
}

// enforce confines the calling thread.
func (r ruleset) enforce() error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(r.fd), 0, 0); errno != 0 {
		return os.NewSyscallError("landlock_restrict_self", errno)
	}
	return nil
}

// openExactly opens a path in which it follows no symbolic link, so a check of the path holds for the file.
func openExactly(dir int, path string, flags int, mode uint32) (int, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Mode: uint64(mode), Resolve: unix.RESOLVE_NO_SYMLINKS}
	for {
		fd, err := unix.Openat2(dir, path, &how)
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}
