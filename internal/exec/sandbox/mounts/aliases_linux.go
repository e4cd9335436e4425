package mounts

import (
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

// An Alias is another path of a target, or of something beneath it.
type Alias struct{ Path, Of string }

// Aliases returns the paths that may lead to target or into it. Any mount at or above
// target may be the one that holds it, so the caller must check each.
func Aliases(table []Mount, target string) (found []Alias) {
	for _, holder := range table {
		if !policy.Covers(holder.Point, target) {
			continue
		}
		inside := path.Join(holder.Root, strings.TrimPrefix(target, holder.Point))
		for _, m := range table {
			var a Alias
			switch {
			case m.Device != holder.Device:
				continue
			case policy.Covers(m.Root, inside):
				a = Alias{path.Join(m.Point, strings.TrimPrefix(inside, m.Root)), target}
			case policy.Covers(inside, m.Root):
				a = Alias{m.Point, path.Join(target, strings.TrimPrefix(m.Root, inside))}
			}
			if a.Path != a.Of {
				found = append(found, a)
			}
		}
	}
	return found
}

// Disks returns the block devices that we could open, and so read any file from.
func Disks() (disks []string) {
	for _, dir := range []string{"/dev/", "/dev/mapper/"} {
		entries, _ := os.ReadDir(dir) // Few machines have the second.
		for _, entry := range entries {
			if entry.Type() == fs.ModeDevice && unix.Access(dir+entry.Name(), unix.R_OK) == nil {
				disks = append(disks, dir+entry.Name())
			}
		}
	}
	return disks
}
