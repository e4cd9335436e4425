// Package atomicfile gives a small file new content, whole or not at all. The content
// is synced, and the folder is not, so a power cut may bring the old file back.
//
// Callers must not write one path twice at once.
package atomicfile

import (
	"errors"
	"io/fs"
	"os"
)

// DraftSuffix marks a file that is not in place yet.
const DraftSuffix = ".new"

// Write puts content at path.
func Write(path string, content []byte, mode fs.FileMode) error {
	file, err := Create(path, content, mode)
	if err != nil {
		return err
	}
	return file.Close()
}

// Create is Write, but returns the file still open, under its draft's name.
func Create(path string, content []byte, mode fs.FileMode) (*os.File, error) {
	draft := path + DraftSuffix
	if err := os.Remove(draft); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return nil, err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync()); err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(draft))
	}
	return file, nil
}
