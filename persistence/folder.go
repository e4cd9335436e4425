package persistence

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/troupe/troupe/internal/base/pebbledb"
)

// FormatVersion is the version of the data folder that this release writes.
// It covers the keys here and the records that the host stores under them.
const FormatVersion = 2

const (
	lockFile      = "lock"
	formatFile    = "format"
	journalFolder = "journal"
)

// IsUnused reports whether no host has ever run in dir. It creates nothing.
func IsUnused(dir string) bool {
	_, errFormat := os.Stat(filepath.Join(dir, formatFile))
	_, errJournal := os.Stat(filepath.Join(dir, journalFolder))
	return errors.Is(errFormat, fs.ErrNotExist) && errors.Is(errJournal, fs.ErrNotExist)
}

// openFolder creates and locks the data folder, and returns the version of its format.
func (j *Journal) openFolder() (version int, err error) {
	lock := func() (io.Closer, error) { return j.fs.Lock(j.fs.PathJoin(j.dir, lockFile)) }
	if j.fs == nil {
		j.fs = vfs.Default
		lock = func() (io.Closer, error) { return lockFolder(j.dir) }
	}
	if err := makeFolder(j.fs, j.dir); err != nil {
		return 0, fmt.Errorf("create the data folder: %w", err)
	}
	if j.lock, err = lock(); err != nil {
		return 0, err
	}
	if version, err = j.readFormat(); err != nil {
		return 0, errors.Join(err, j.lock.Close())
	}
	return version, nil
}

// makeFolder is MkdirAll with each new entry synced, so that a power cut cannot take the
// whole folder away.
func makeFolder(fsys vfs.FS, dir string) error {
	parent := fsys.PathDir(dir)
	_, err := fsys.Stat(dir)
	missing := errors.Is(err, fs.ErrNotExist)
	if !missing || parent == dir {
		return fsys.MkdirAll(dir, 0o700)
	}
	if err := makeFolder(fsys, parent); err != nil {
		return err
	}
	if err := fsys.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return pebbledb.SyncFolder(fsys, parent)
}

// readFormat returns the folder's format version, and gives a new folder its own. It runs
// before Pebble does, so that a folder of a newer format stays untouched.
func (j *Journal) readFormat() (int, error) {
	path := j.fs.PathJoin(j.dir, formatFile)
	f, err := j.fs.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return FormatVersion, j.initFolder()
	}
	if err != nil {
		return 0, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, 32))
	if err != nil {
		return 0, err
	}
	version, err := strconv.Atoi(strings.TrimSpace(string(text)))
	switch {
	case err != nil || version < 1:
		return 0, fmt.Errorf("%w: %s holds %q, not a format version", ErrCorrupt, path, text)
	case version > FormatVersion:
		return 0, fmt.Errorf("%s has format version %d, and this release reads up to version %d: use a newer troupe",
			j.dir, version, FormatVersion)
	}
	return version, nil
}

// initFolder sets up a data folder that has no format file. It makes the journal's folder
// first, so that a format file without one always means damage.
func (j *Journal) initFolder() error {
	err := pebbledb.Prepare(j.fs, j.fs.PathJoin(j.dir, journalFolder))
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%w: %s is missing. If this release was the last to open the folder, write %d into that file",
			ErrCorrupt, j.fs.PathJoin(j.dir, formatFile), FormatVersion)
	}
	if err != nil {
		return err
	}
	return writeFormat(j.fs, j.dir, FormatVersion)
}

// raiseFormat keeps older releases from opening what this one is about to write.
func (j *Journal) raiseFormat(version int) error {
	if version == FormatVersion {
		return nil
	}
	return writeFormat(j.fs, j.dir, FormatVersion)
}

func writeFormat(fsys vfs.FS, dir string, version int) error {
	path := fsys.PathJoin(dir, formatFile)
	f, err := fsys.Create(path+".new", vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(f, version)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := fsys.Rename(path+".new", path); err != nil {
		return err
	}
	return pebbledb.SyncFolder(fsys, dir)
}
