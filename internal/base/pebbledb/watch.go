package pebbledb

import (
	"hash/crc32"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// watchedFS tells the witness of each sync of a log or a manifest.
type watchedFS struct {
	vfs.FS
	witness *witness
}

func (w watchedFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := w.FS.Create(name, category)
	if err != nil {
		return nil, err
	}
	return w.watch(name, file), nil
}

func (w watchedFS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	w.witness.forget(identify(w.PathBase(old)))
	file, err := w.FS.ReuseForWrite(old, name, category)
	if err != nil {
		return nil, err
	}
	return w.watch(name, file), nil
}

func (w watchedFS) Remove(name string) error {
	w.witness.forget(identify(w.PathBase(name)))
	return w.FS.Remove(name)
}

func (w watchedFS) watch(name string, file vfs.File) vfs.File {
	id := identify(w.PathBase(name))
	if id.kind != logFile && id.kind != manifestFile {
		return file
	}
	return &watchedFile{File: file, witness: w.witness, written: extent{file: id}}
}

// watchedFile relies on Pebble to write a file from its start, one call at a time.
type watchedFile struct {
	vfs.File
	witness *witness
	written extent
	// failed means that the file may lack a write, whatever later syncs say.
	failed bool
}

func (f *watchedFile) Write(p []byte) (int, error) {
	f.written.crc = crc32.Update(f.written.crc, castagnoli, p)
	f.written.length += int64(len(p))
	n, err := f.File.Write(p)
	f.failed = f.failed || err != nil
	return n, err
}

func (f *watchedFile) Sync() error     { return f.synced(f.File.Sync()) }
func (f *watchedFile) SyncData() error { return f.synced(f.File.SyncData()) }

func (f *watchedFile) synced(err error) error {
	f.failed = f.failed || err != nil
	if f.failed || f.written.length <= logTrailerBytes {
		return err
	}
	return f.witness.record(f.written)
}
