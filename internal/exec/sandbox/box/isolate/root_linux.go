package isolate

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

// maxSharedMemory is the size of /dev/shm.
const maxSharedMemory = "1g"

// A root is the descriptor of the top of a tree of mounts.
type root int

// open never follows a link. Paths of a policy hold none, unless a command has put one there since.
func (r root) open(path string) (int, error) {
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	return unix.Openat2(int(r), "."+path, how)
}

// create has add make the file at path, unless it exists, after the folders above it.
func (r root) create(path string, add func(dir int, name string) error) error {
	dir, err := r.open(filepath.Dir(path))
	if errors.Is(err, unix.ENOENT) {
		if err := r.create(filepath.Dir(path), addFolder); err != nil {
			return err
		}
		dir, err = r.open(filepath.Dir(path))
	}
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	if err := add(dir, filepath.Base(path)); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}

func addFolder(dir int, name string) error { return unix.Mkdirat(dir, name, 0o755) }

func addFile(dir int, name string) error { return unix.Mknodat(dir, name, unix.S_IFREG, 0) }

// clone returns a detached copy of what is mounted at path and beneath it.
func (r root) clone(path string, attributes uint64) (int, error) {
	source, err := r.open(path)
	if err != nil {
		return -1, err
	}
	defer unix.Close(source)
	mount, err := unix.OpenTree(source, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_EMPTY_PATH)
	if err != nil {
		return -1, os.NewSyscallError("open_tree", err)
	}
	if err := restrict(mount, unix.AT_RECURSIVE, attributes); err != nil {
		unix.Close(mount)
		return -1, err
	}
	return mount, nil
}

func restrict(mount int, flags uint, attributes uint64) error {
	err := unix.MountSetattr(mount, "", flags|unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: attributes | unix.MOUNT_ATTR_NOSUID})
	return os.NewSyscallError("mount_setattr", err)
}

// newFilesystem returns a detached mount of a new file system.
func newFilesystem(name string, options map[string]string) (int, error) {
	context, err := unix.Fsopen(name, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, os.NewSyscallError("fsopen", err)
	}
	defer unix.Close(context)
	for key, value := range options {
		if err := unix.FsconfigSetString(context, key, value); err != nil {
			return -1, os.NewSyscallError("fsconfig", err)
		}
	}
	if err := unix.FsconfigCreate(context); err != nil {
		return -1, os.NewSyscallError("fsconfig", err)
	}
	mount, err := unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_NOSUID)
	return mount, os.NewSyscallError("fsmount", err)
}

func isFolder(fd int) bool {
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR
}

// isGone reports whether a path has been removed, or replaced by a link, since the policy was made.
func isGone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// A builder puts layers on a root.
type builder struct {
	from, to root
	// unsealed holds the mounts that become read-only once all layers are in place.
	unsealed []int
}

// mountOf returns the detached mount that shows l. onFolder says what it is going to lie on.
func (b *builder) mountOf(l layer, onFolder bool) (int, error) {
	var attributes uint64
	if !policy.Covers("/dev", l.path) {
		attributes = unix.MOUNT_ATTR_NODEV
	}
	switch l.kind {
	case readable:
		return b.from.clone(l.source, attributes|unix.MOUNT_ATTR_RDONLY)
	case writable, temporary:
		return b.from.clone(l.source, attributes)
	case processes:
		return newFilesystem("proc", nil)
	case terminals:
		return newFilesystem("devpts", map[string]string{"mode": "620", "ptmxmode": "666"})
	case sharedMemory:
		return newFilesystem("tmpfs", map[string]string{"size": maxSharedMemory})
	case scaffold:
		return newFilesystem("tmpfs", map[string]string{"mode": "755"})
	}
	if onFolder {
		return newFilesystem("tmpfs", map[string]string{"mode": "111"})
	}
	// A device cannot be opened where devices are off, and git does not try to add one.
	return b.from.clone("/dev/null", unix.MOUNT_ATTR_NODEV|unix.MOUNT_ATTR_RDONLY)
}

// place puts l on the root. A path that has gone is left out.
func (b *builder) place(l layer) error {
	var err error
	switch {
	case l.kind == link:
		err = b.to.create(l.path, func(dir int, name string) error { return unix.Symlinkat(l.source, dir, name) })
	case l.covers:
		err = b.cover(l)
	default:
		err = b.add(l)
	}
	if err != nil && !isGone(err) {
		return fmt.Errorf("mount %s: %w", l.path, err)
	}
	return nil
}

// add puts l on a place that it makes.
func (b *builder) add(l layer) error {
	mount, err := b.mountOf(l, true)
	if errors.Is(err, unix.EACCES) && l.kind.showsMachine() {
		return nil // The host's user cannot reach it either.
	}
	if err != nil {
		return err
	}
	defer b.finish(l, mount)
	add := addFile
	if isFolder(mount) {
		add = addFolder
	}
	if err := b.to.create(l.path, add); err != nil {
		return err
	}
	target, err := b.to.open(l.path)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	return attach(mount, target)
}

// cover puts l on the machine's file.
func (b *builder) cover(l layer) error {
	target, err := b.to.open(l.path)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	mount, err := b.mountOf(l, isFolder(target))
	if err != nil {
		return err
	}
	defer b.finish(l, mount)
	return attach(mount, target)
}

func attach(mount, target int) error {
	err := unix.MoveMount(mount, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
	return os.NewSyscallError("move_mount", err)
}

// finish closes a layer's mount, or keeps it for seal.
func (b *builder) finish(l layer, mount int) {
	if l.kind == scaffold || l.kind == hidden {
		b.unsealed = append(b.unsealed, mount)
	} else {
		unix.Close(mount)
	}
}

// protectKernel makes /proc read-only for root, who needs no capability to change the kernel's
// settings there. A wrapper must write its id maps, so then the processes' folders are left out.
// Either way, the kernel lets no command mount a new /proc that it could write.
func (b *builder) protectKernel(wrapped bool) error {
	if os.Geteuid() != 0 {
		return nil
	}
	paths := []string{"/proc"}
	if wrapped {
		paths, _ = filepath.Glob("/proc/[^0-9]*") // The pattern is well formed.
	}
	for _, path := range paths {
		if err := b.place(layer{path: path, kind: readable, source: path, covers: true}); err != nil {
			return err
		}
	}
	// Root could list the box's descriptors, and fuser would complain of each.
	return b.place(layer{path: "/proc/1/fd", kind: hidden, covers: true})
}

// seal makes the mounts read-only that had to be written to while the root was built.
func (b *builder) seal() error {
	var errs []error
	for _, mount := range b.unsealed {
		errs = append(errs, restrict(mount, 0, unix.MOUNT_ATTR_RDONLY))
		unix.Close(mount)
	}
	b.unsealed = nil
	return errors.Join(errs...)
}

// enter builds a root of the layers, and makes it this process's. The machine's is then out of reach.
func (b *builder) enter(layers []layer) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}
	machine, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("open", err)
	}
	defer unix.Close(machine)
	b.from = root(machine)
	top, err := b.mountOf(layers[0], true)
	if err != nil {
		return err
	}
	// On top of the machine's root it hides nothing, since lookups start beneath it.
	if err := attach(top, machine); err != nil {
		return err
	}
	b.to = root(top)
	for _, l := range layers[1:] {
		if err := b.place(l); err != nil {
			return err
		}
	}
	if layers[0].kind == scaffold {
		if err := restrict(top, 0, unix.MOUNT_ATTR_RDONLY); err != nil {
			return err
		}
	}
	b.from = b.to
	return pivot(top)
}

func pivot(top int) error {
	if err := unix.Fchdir(top); err != nil {
		return os.NewSyscallError("fchdir", err)
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}
	return os.NewSyscallError("umount", unix.Unmount(".", unix.MNT_DETACH)) // The old root now lies on the new.
}

// mend covers each path again that has appeared or been replaced. The kernel drops a mount
// when its file is replaced from outside, as git does with its config.
func (b *builder) mend(layers []layer) error {
	for _, l := range layers {
		if !l.covers || b.isMounted(l.path) {
			continue
		}
		if err := b.place(l); err != nil {
			return errors.Join(err, b.seal())
		}
	}
	return b.seal()
}

func (b *builder) isMounted(path string) bool {
	var stat unix.Statx_t
	err := unix.Statx(int(b.to), "."+path, unix.AT_SYMLINK_NOFOLLOW, 0, &stat)
	return err == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}
