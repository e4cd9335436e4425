package pebbledb

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// newFile is in a store's folder until the store has first been opened. It tells a
// first start that was killed from a folder that has lost its files.
const newFile = "NEW"

// Prepare makes dir a folder in which [Open] creates a store. It returns
// [fs.ErrExist] if the folder has files already.
func Prepare(fsys vfs.FS, dir string) error {
	if err := fsys.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	names, err := fsys.List(dir)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(names, func(name string) bool { return name != newFile }) {
		return fs.ErrExist
	}
	file, err := fsys.Create(fsys.PathJoin(dir, newFile), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close(), SyncFolder(fsys, dir), SyncFolder(fsys, fsys.PathDir(dir)))
}

// markCreated must come before the store's first write.
func markCreated(fsys vfs.FS, dir string) error {
	if err := fsys.Remove(fsys.PathJoin(dir, newFile)); err != nil {
		return err
	}
	return SyncFolder(fsys, dir)
}
