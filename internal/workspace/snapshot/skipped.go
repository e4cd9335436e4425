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

// maxGlimpsed bounds the entries of one ignored directory whose stamps are looked at.
const maxGlimpsed = 256

// Reason says why a snapshot has left a path out. Its values are part of the format.
type Reason uint16

const (
	// Unreadable also stands for special files, and for all in the first release's packs.
	Unreadable Reason = 0
	// Ignored is what git ignores.
	Ignored Reason = 1
	// TooLarge is a file of more than 4 MiB.
	TooLarge Reason = 2
)

// Skipped is a file or a directory whose content a snapshot lacks.
type Skipped struct {
	File   string
	Reason Reason
}

// SkippedChanges returns the paths that seem to differ between two snapshots, of
// which one or both have left them out. It goes by sizes and times, and sees only the
// first entries of a large ignored directory.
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

// Renamed returns the new names of files and directories that from has left out, and
// to holds. No snapshot has them under their old names, so to remove them would lose
// them. It compares stamps on disk, so the caller must just have taken to.
func (s *Store) Renamed(ctx context.Context, root, from, to string) ([]string, error) {
	return view(ctx, s, root, func(_ *workspace, r *reader) (renamed []string, err error) {
		deltas, err := r.deltas(ctx, from, to, nil)
		gone := map[key]bool{}
		candidates := map[string]bool{}
		for _, d := range deltas {
			if d.from.kind == skipped {
				gone[d.from.key] = true
			} else if d.to.kind != absent && d.to.kind != skipped {
				for _, path := range append(parents(d.file), d.file) {
					candidates[path] = true
				}
			}
		}
		if len(gone) == 0 {
			return nil, err
		}
		var st unix.Stat_t
		for _, path := range slices.Sorted(maps.Keys(candidates)) {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			onDisk := filepath.Join(root, path)
			if unix.Lstat(onDisk, &st) == nil && gone[new(scan).leftOut(Ignored, unix.AT_FDCWD, onDisk, &st).key] {
				renamed = append(renamed, path)
			}
		}
		return renamed, nil
	})
}

func skippedAmong(deltas []delta) (list []Skipped) {
	for _, d := range deltas {
		if d.to.kind == skipped {
			list = append(list, Skipped{d.file, Reason(d.to.perm)})
		} else if d.from.kind == skipped {
			list = append(list, Skipped{d.file, Reason(d.from.perm)})
		}
	}
	return list
}

// leftOut returns the state of a skipped path in the open directory fd. Its key is a
// digest of stamps, which changes when the path does.
func (c *scan) leftOut(why Reason, fd int, name string, st *unix.Stat_t) state {
	room := maxGlimpsed
	return state{kind: skipped, perm: uint16(why), key: sha256.Sum256(c.glimpse(nil, fd, name, st, &room))}
}

// glimpse appends the stamp of a path and, while there is room, of what lies below it.
func (c *scan) glimpse(stamps []byte, parent int, name string, st *unix.Stat_t, room *int) []byte {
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
		if unix.Fstatat(fd, name, &inner, unix.AT_SYMLINK_NOFOLLOW) == nil {
			stamps = c.glimpse(stamps, fd, name, &inner, room)
		}
	}
	return stamps
}
