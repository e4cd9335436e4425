// Package atomicfile replaces a file's content whole or not at all. The content goes
// to a draft in the same directory, which is synced and then renamed into place.
//
// The rename itself is durable only after [SyncDir]. Until then a power cut may
// bring the old file back.
package atomicfile

import (
	"errors"
	"io/fs"
	"os"
)

// DraftSuffix ends the name of the draft that [Write] uses.
const DraftSuffix = ".new"

// Write puts content at path. Callers must not write one path twice at once.
func Write(path string, content []byte, mode fs.FileMode) error {
	draft, err := NewDraft(path+DraftSuffix, mode)
	if err != nil {
		return err
	}
	defer draft.Discard()
	if _, err := draft.Write(content); err != nil {
		return err
	}
	return draft.Commit(path)
}

// A Draft is a file that is not in place yet. Defer Discard, fill it, then Commit.
type Draft struct {
	*os.File
	dir      directory
	name     string
	closed   bool
	closeErr error
	done     bool // committed or discarded
}

// directory is where names are looked up: an [os.Root], or the whole file system.
type directory interface {
	OpenFile(name string, flag int, mode fs.FileMode) (*os.File, error)
	Rename(from, to string) error
	Remove(name string) error
}

type fileSystem struct{}

func (fileSystem) OpenFile(name string, flag int, mode fs.FileMode) (*os.File, error) {
	return os.OpenFile(name, flag, mode)
}
func (fileSystem) Rename(from, to string) error { return os.Rename(from, to) }
func (fileSystem) Remove(name string) error     { return os.Remove(name) }

// NewDraft creates a draft at path. It replaces a file that a crash left there, so
// writers that may run at once need different paths.
func NewDraft(path string, mode fs.FileMode) (*Draft, error) {
	return newDraft(fileSystem{}, path, mode)
}

// NewDraftIn is [NewDraft] with all names, including Commit's, confined to root.
func NewDraftIn(root *os.Root, name string, mode fs.FileMode) (*Draft, error) {
	return newDraft(root, name, mode)
}

func newDraft(dir directory, name string, mode fs.FileMode) (*Draft, error) {
	// A file that is already there is never reused: it may be a link, or have a wider mode.
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	file, err := dir.OpenFile(name, flags, mode)
	if errors.Is(err, fs.ErrExist) {
		if err := dir.Remove(name); err != nil {
			return nil, err
		}
		file, err = dir.OpenFile(name, flags, mode)
	}
	if err != nil {
		return nil, err
	}
	return &Draft{File: file, dir: dir, name: name}, nil
}

// Close syncs and closes the draft. Call it before Commit only to do something
// between the sync and the rename.
func (d *Draft) Close() error {
	if !d.closed {
		d.closed = true
		d.closeErr = errors.Join(d.Sync(), d.File.Close())
	}
	return d.closeErr
}

// Commit syncs the draft, closes it and renames it to path.
func (d *Draft) Commit(path string) error {
	if err := d.Close(); err != nil {
		return err
	}
	if err := d.dir.Rename(d.name, path); err != nil {
		return err
	}
	d.done = true
	return nil
}

// Discard removes the draft, unless it has been committed.
func (d *Draft) Discard() {
	if d.done {
		return
	}
	d.done = true
	// The caller is already reporting a failure, and a draft left behind is harmless.
	_ = d.File.Close()
	_ = d.dir.Remove(d.name)
}

// SyncDir makes the creations, renames and removals in a directory durable.
func SyncDir(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
