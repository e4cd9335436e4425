package disk

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

const (
	// blockBytes is the unit in which a file's status counts its room.
	blockBytes = 512
	// namesAtOnce bounds the part of a folder's list that is in memory.
	namesAtOnce = 1024
	// maxDepth bounds the folders that are open at once. One that lies deeper counts as
	// unmeasured, so that depth is no place to hide in.
	maxDepth   = 512
	unmeasured = 1 << 40
	// readable are the rights that the measuring of a folder needs.
	readable = 0o500
)

// walk adds up the room that files take. It follows no link out of a folder, counts a file with
// several names once, and passes over what goes away meanwhile.
type walk struct {
	ctx    context.Context
	linked map[uint64]bool
	bytes  int64
}

// sizeOf returns the room that folders take. They need not exist.
func sizeOf(ctx context.Context, folders []string) int64 {
	w := walk{ctx: ctx, linked: map[uint64]bool{}}
	for _, folder := range folders {
		if _, err := os.Lstat(folder); err != nil {
			continue
		}
		parent, err := os.OpenRoot(filepath.Dir(folder))
		if err != nil {
			continue
		}
		w.add(parent, filepath.Base(folder), 0)
		_ = parent.Close()
	}
	return w.bytes
}

func (w *walk) add(parent *os.Root, name string, depth int) {
	info, err := parent.Lstat(name)
	if err != nil {
		return
	}
	status := info.Sys().(*syscall.Stat_t)
	if status.Nlink > 1 && !info.IsDir() {
		if w.linked[status.Ino] {
			return
		}
		w.linked[status.Ino] = true
	}
	// An empty file takes an inode, and millions of them would fill a disk too.
	w.bytes += max(status.Blocks, 1) * blockBytes
	switch {
	case !info.IsDir():
	case depth == maxDepth:
		w.bytes = max(w.bytes, unmeasured)
	default:
		w.addFolder(parent, name, info.Mode(), depth+1)
	}
}

func (w *walk) addFolder(parent *os.Root, name string, mode fs.FileMode, depth int) {
	// The dot makes the opening fail if a pipe has taken the folder's place. It would block on that.
	inside := name + "/."
	if mode&readable != readable && os.Geteuid() != 0 {
		// Commands run as the host's account, so they could lock it out of what they write.
		_ = parent.Chmod(name, mode|readable)
		defer func() { _ = parent.Chmod(name, mode) }()
	}
	folder, err := parent.OpenRoot(inside)
	if err != nil {
		return
	}
	defer folder.Close()
	list, err := folder.Open(".")
	if err != nil {
		return
	}
	defer list.Close()
	for w.ctx.Err() == nil {
		names, err := list.Readdirnames(namesAtOnce)
		for _, name := range names {
			w.add(folder, name, depth)
		}
		if err != nil {
			return
		}
	}
}
