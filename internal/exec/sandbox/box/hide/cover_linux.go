package hide

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/mounts"
)

const (
	// noteName is all that a hidden folder holds. Only root sees it, whom no mode keeps out.
	noteName = "HIDDEN-BY-THE-SANDBOX"
	note     = "This folder belongs to Troupe's host. Commands see it only if sandbox.level is off.\n"

	sealed = unix.MS_RDONLY | unix.MS_NODEV | unix.MS_NOSUID | unix.MS_NOEXEC
)

// cover hides or freezes a target, unless that has been done.
func (h *Hider) cover(t target) error {
	path, hidden := t.path, t.hidden
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	var volume unix.Statfs_t
	if err := unix.Statfs(path, &volume); err != nil {
		return err
	}
	isSealed := volume.Flags&sealed == sealed
	switch {
	case !hidden && volume.Flags&unix.ST_RDONLY == 0:
		return bind(path, path, unix.MS_RDONLY)
	case !hidden:
		return nil
	case info.IsDir() && (!isSealed || info.Mode().Perm() != t.mode()):
		return h.coverFolder(t)
	case !info.IsDir() && (!isSealed || info.Mode()&fs.ModeDevice == 0):
		// Root may read a file of any mode, but nobody may open a device where they are forbidden.
		return bind(os.DevNull, path, sealed)
	}
	return nil
}

// mode is that of a hidden folder's cover. One that leads to a grant can be passed through.
func (t target) mode() fs.FileMode {
	if len(t.shown) > 0 {
		return 0o111
	}
	return 0
}

func (h *Hider) coverFolder(t target) error {
	path := t.path
	if err := unix.Mount("troupe-sandbox", path, "tmpfs", sealed&^unix.MS_RDONLY, fmt.Sprintf("mode=%o", t.mode())); err != nil {
		return mountError(path, err)
	}
	// The path may have been replaced by now, or lead to the root, and the note must go nowhere else.
	folder, err := os.OpenRoot(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	if info, err := folder.Stat("."); err != nil || info.Mode().Perm() != t.mode() {
		return errors.New("it does not lead to a folder that can be hidden")
	}
	if err := folder.WriteFile(noteName, []byte(note), 0o400); err != nil {
		return err
	}
	for _, g := range t.shown {
		if err := folder.MkdirAll("."+strings.TrimPrefix(g.path, path), t.mode()); err != nil {
			return err
		}
		if err := bind(h.lower.root+g.path, g.path, g.flags); err != nil && !unreachable(err) {
			return err
		}
	}
	return restrict(path, sealed)
}

// closeDisks forbids the block devices that we could open, since they hold the hidden files.
func closeDisks() error {
	for _, disk := range mounts.Disks() {
		if err := bind(disk, disk, sealed); err != nil && !unreachable(err) {
			return err
		}
	}
	return nil
}

// bind shows source at path, with these restrictions.
func bind(source, path string, flags uintptr) error {
	if err := mount(source, path, unix.MS_BIND|unix.MS_REC); err != nil {
		return err
	}
	return restrict(path, flags)
}

// restrict adds flags to a mount. It repeats those that the mount has, since a user
// namespace may not clear them.
func restrict(path string, flags uintptr) error {
	var volume unix.Statfs_t
	if err := unix.Statfs(path, &volume); err != nil {
		return err
	}
	return mount("", path, unix.MS_REMOUNT|unix.MS_BIND|uintptr(volume.Flags)&sealed|flags)
}

func mount(source, path string, flags uintptr) error {
	return mountError(path, unix.Mount(source, path, "", flags, ""))
}

func mountError(path string, err error) error {
	switch {
	case errors.Is(err, fs.ErrPermission):
		// Not wrapped, so that it cannot be taken for a path that leads nowhere.
		return fmt.Errorf("mount %s: %s; a security module such as AppArmor may forbid it", path, err.Error())
	case err != nil:
		return &fs.PathError{Op: "mount", Path: path, Err: err}
	}
	return nil
}
