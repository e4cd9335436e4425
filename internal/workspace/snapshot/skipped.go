package snapshot

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// maxFingerprinted is how many entries of one ignored directory go into its fingerprint.
const maxFingerprinted = 256

// Reason says why a snapshot has left a path out. Its values are part of the format.
type Reason uint16

const (
	// Unreadable is also the reason for special files, and for every skipped path in the first release's packs.
	Unreadable Reason = 0
	// Ignored is what git ignores.
	Ignored Reason = 1
	// TooLarge is a file of more than 4 MiB.
	TooLarge Reason = 2
	// Special is a socket, pipe or device in a managed root.
	Special Reason = 3
	// OverLimit is what a managed root has beyond the limits on its bytes and names.
	OverLimit Reason = 4
	// NoRoom is a large file in a managed root, whose copy would pass [Store.MinFreeBytes].
	NoRoom Reason = 5
	// Denied is what the host cannot read in a managed root.
	Denied Reason = 6
)

// String returns a clause about the path.
func (r Reason) String() string {
	switch r {
	case Ignored:
		return "git ignores it"
	case TooLarge:
		return "it is larger than 4 MiB"
	case Special:
		return "it is a socket, pipe or device"
	case Denied:
		return "the host cannot read it"
	case NoRoom:
		return "a copy of it would leave the disk less than limits.min_free_bytes"
	case OverLimit:
		return "it is past the limits of 2 GiB for a file, and 8 GiB and 1,000,000 names for a workspace"
	}
	return "snapshots leave it out"
}

func (s state) isIgnored() bool { return s.kind == skipped && Reason(s.perm) == Ignored }

// Skipped is a file or a directory whose content a snapshot lacks.
type Skipped struct {
	File   string
	Reason Reason
}

// Unkept returns the paths that a snapshot lacks although git does not ignore them.
func (s *Store) Unkept(ctx context.Context, root, id string) (unkept []Skipped, err error) {
	err = s.use(root, func(_ *workspace, r *reader) error {
		top, err := r.root(id)
		if err != nil {
			return err
		}
		unkept, err = r.appendUnkept(ctx, nil, "", top)
		return err
	})
	return unkept, err
}

func (r *reader) appendUnkept(ctx context.Context, list []Skipped, prefix string, dir state) ([]Skipped, error) {
	entries, err := r.entries(dir)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		if e.kind == skipped && !e.isIgnored() {
			list = append(list, Skipped{File: prefix + e.name, Reason: Reason(e.perm)})
		} else if e.kind == directory {
			if list, err = r.appendUnkept(ctx, list, prefix+e.name+"/", e.state); err != nil {
				return nil, err
			}
		}
	}
	return list, context.Cause(ctx)
}

// SkippedChanges returns the paths that one or both snapshots left out, and that seem to
// differ between them. It goes by sizes and times, and sees only the first entries of
// a large ignored directory.
func (s *Store) SkippedChanges(ctx context.Context, root, from, to string) ([]Skipped, error) {
	return view(ctx, s, root, func(_ *workspace, r *reader) ([]Skipped, error) {
		deltas, err := r.deltas(ctx, from, to, nil)
		return skippedAmong(deltas), err
	})
}

// SkippedAmong returns those of files that either snapshot has left out.
func (s *Store) SkippedAmong(ctx context.Context, root, from, to string, files []string) ([]Skipped, error) {
	return view(ctx, s, root, func(_ *workspace, r *reader) ([]Skipped, error) {
		deltas, err := r.deltas(ctx, from, to, append([]string{}, files...))
		return skippedAmong(deltas), err
	})
}

// Renamed finds paths that the snapshot from left out, and that were then renamed so that
// the snapshot to includes them. It returns their new names. No snapshot has their content
// under the old names, so a revert that deleted them would lose them. It compares stamps
// on disk, so the caller must have taken to just now.
func (s *Store) Renamed(ctx context.Context, root, from, to string) ([]string, error) {
	return view(ctx, s, root, func(_ *workspace, r *reader) (renamed []string, err error) {
		deltas, err := r.deltas(ctx, from, to, nil)
		skippedBefore := map[key]bool{} // by fingerprint
		candidates := map[string]bool{}
		for _, d := range deltas {
			if d.from.kind == skipped {
				skippedBefore[d.from.key] = true
			} else if d.to.kind != absent && d.to.kind != skipped {
				for _, path := range append(parents(d.file), d.file) {
					candidates[path] = true
				}
			}
		}
		if len(skippedBefore) == 0 {
			return nil, err
		}
		var st unix.Stat_t
		for _, path := range slices.Sorted(maps.Keys(candidates)) {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			onDisk := filepath.Join(root, path)
			if err := unix.Lstat(onDisk, &st); err != nil {
				continue
			}
			// A rename keeps the fingerprint.
			now := new(scan).skippedState(Ignored, unix.AT_FDCWD, onDisk, &st)
			if skippedBefore[now.key] {
				renamed = append(renamed, path)
			}
		}
		return renamed, nil
	})
}

func skippedAmong(deltas []delta) (list []Skipped) {
	for _, d := range deltas {
		if d.to.kind == skipped {
			list = append(list, Skipped{File: d.file, Reason: Reason(d.to.perm)})
		} else if d.from.kind == skipped {
			list = append(list, Skipped{File: d.file, Reason: Reason(d.from.perm)})
		}
	}
	return list
}

// skippedState returns the state of a skipped path in the open directory fd. Its key is a
// fingerprint: a digest of stamps, which changes when the path does.
func (c *scan) skippedState(why Reason, fd int, name string, st *unix.Stat_t) state {
	room := maxFingerprinted
	stamps := c.appendStamps(nil, fd, name, st, &room)
	return state{kind: skipped, perm: uint16(why), key: sha256.Sum256(stamps)}
}

// appendStamps appends the stamp of a path and, while there is room, of what lies below it.
func (c *scan) appendStamps(stamps []byte, parent int, name string, st *unix.Stat_t, room *int) []byte {
	if c.isDataFolder(st) {
		return stamps
	}
	now := stampOf(st)
	for _, n := range [...]uint64{uint64(now.modified), uint64(now.size), now.inode, uint64(now.mode)} {
		stamps = binary.BigEndian.AppendUint64(stamps, n)
	}
	if !now.is(unix.S_IFDIR) || *room == 0 {
		return stamps
	}
	fd, err := unix.Openat(parent, name, openDirFlags, 0)
	if err != nil {
		return stamps
	}
	defer unix.Close(fd)
	names, _ := readNames(fd, int64(*room)) // What cannot be listed shows no change.
	names = names[:min(len(names), *room)]
	*room -= len(names)
	slices.Sort(names)
	var inner unix.Stat_t
	for _, name := range names {
		if err := unix.Fstatat(fd, name, &inner, unix.AT_SYMLINK_NOFOLLOW); err == nil {
			stamps = c.appendStamps(stamps, fd, name, &inner, room)
		}
	}
	return stamps
}
