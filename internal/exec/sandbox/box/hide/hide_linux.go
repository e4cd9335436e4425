package hide

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/box/rights"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

// A Hider confines one box, which must have a mount namespace of its own.
type Hider struct {
	targets []target // outer ones first
	nests   bool     // each command starts in a user namespace of its own

	mu    sync.Mutex
	lower *lower
	table *table
}

// A target is a path to hide or to freeze, or a symbolic link to pin.
type target struct {
	path         string
	hidden, link bool
	// shown are the folders beneath a hidden one that the policy grants.
	shown []grant
}

// A grant is a folder that is mounted inside the cover of a hidden one.
type grant struct {
	path  string
	flags uintptr
}

func grantsIn(hidden string, p policy.Policy) (grants []grant) {
	for _, path := range slices.Concat(p.Read, p.Write) {
		switch {
		case !policy.Covers(hidden, path):
		case p.CheckWrite(path) == nil:
			grants = append(grants, grant{path: path})
		case p.CheckRead(path) == nil:
			grants = append(grants, grant{path: path, flags: unix.MS_RDONLY})
		}
	}
	return grants
}

// Confine covers the paths of p, and takes from the calling thread the rights to uncover them.
func (h *Hider) Confine(p policy.Policy) (_ []*os.File, err error) {
	for _, path := range p.Hidden {
		h.targets = append(h.targets, target{path: path, hidden: true, shown: grantsIn(path, p)})
	}
	for _, path := range p.Frozen {
		h.targets = append(h.targets, target{path: path})
	}
	for _, path := range p.Pinned {
		h.targets = append(h.targets, target{path: path, link: true})
	}
	slices.SortStableFunc(h.targets, func(a, b target) int { return cmp.Compare(len(a.path), len(b.path)) })

	// The machine's later mounts still arrive, and ours do not leave.
	if err := mount("", "/", unix.MS_REC|unix.MS_SLAVE); err != nil {
		return nil, err
	}
	if h.lower, err = stackRoot(); err != nil {
		return nil, err
	}
	if h.table, err = openTable(); err != nil {
		return nil, err
	}
	if err := closeDisks(); err != nil {
		return nil, err
	}
	// A mount stays writable when the folder above it is frozen.
	for _, path := range p.Write {
		if err := bind(path, path, 0); err != nil && !unreachable(err) {
			return nil, err
		}
	}
	h.lower.adoptSSHConfig()
	if err := h.refresh(); err != nil {
		return nil, err
	}
	go h.watch()

	// A wrapper such as bubblewrap expects root to be able to mount. In a nested user
	// namespace it can, while it has no capability in ours and finds our mounts locked.
	h.nests = p.Wrapped && rights.CanNest()
	if h.nests {
		return nil, nil
	}
	return nil, rights.Limit()
}

// Prepare must succeed before each fork. It runs on a thread that may still mount.
func (h *Hider) Prepare(attr *syscall.SysProcAttr) error {
	if h.nests {
		rights.Nest(attr)
	}
	return h.refresh()
}

// refresh covers whatever is not covered.
func (h *Hider) refresh() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.table.update(); err != nil {
		return err
	}
	for _, t := range h.targets {
		if err := h.protect(t); err != nil && !unreachable(err) {
			return fmt.Errorf("keep commands from %s: %w", t.path, err)
		}
	}
	return nil
}

func (h *Hider) protect(t target) error {
	if _, err := h.lower.identify(t.path); err != nil {
		return err
	}
	if err := h.lower.pinAbove(t.path); err != nil {
		return err
	}
	if t.link {
		return h.lower.pinLink(t.path)
	}
	if err := h.cover(t); err != nil && !unreachable(err) {
		return err
	}
	for _, a := range h.table.aliases(t.path) {
		// The table does not tell whether another mount lies over the alias.
		original, err := h.lower.identify(a.Of)
		found, foundErr := identify(a.Path)
		if err != nil || foundErr != nil || found != original {
			continue
		}
		if err := h.cover(target{path: a.Path, hidden: t.hidden}); err != nil && !unreachable(err) {
			return err
		}
	}
	return nil
}

// unreachable reports whether err says that a path leads nowhere, for commands too.
func unreachable(err error) bool {
	var errno unix.Errno
	return errors.As(err, &errno) && slices.Contains([]unix.Errno{unix.ENOENT, unix.ENOTDIR, unix.ELOOP, unix.EACCES}, errno)
}

// An identity names a file, by whatever path it was found.
type identity struct{ device, inode uint64 }

func identify(path string) (identity, error) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return identity{stat.Dev, stat.Ino}, err
}
