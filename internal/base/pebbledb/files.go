package pebbledb

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// fileKind is stored in the witness.
type fileKind byte

const (
	otherFile    fileKind = 0
	logFile      fileKind = 'l'
	manifestFile fileKind = 'm'
	tableFile    fileKind = 't'
)

// fileID names one of Pebble's files.
type fileID struct {
	kind   fileKind
	number uint64
}

func identify(name string) fileID {
	var kind fileKind
	digits := ""
	if rest, ok := strings.CutSuffix(name, ".log"); ok {
		kind = logFile
		digits = rest
	} else if rest, ok := strings.CutSuffix(name, ".sst"); ok {
		kind = tableFile
		digits = rest
	} else if rest, ok := strings.CutPrefix(name, "MANIFEST-"); ok {
		kind = manifestFile
		digits = rest
	}
	number, err := strconv.ParseUint(digits, 10, 64)
	if err != nil {
		return fileID{kind: otherFile}
	}
	return fileID{kind, number}
}

// String returns the file's name.
func (id fileID) String() string {
	switch id.kind {
	case logFile:
		return fmt.Sprintf("%06d.log", id.number)
	case tableFile:
		return fmt.Sprintf("%06d.sst", id.number)
	default:
		return fmt.Sprintf("MANIFEST-%06d", id.number)
	}
}

func readFile(fsys vfs.FS, path string) ([]byte, error) {
	file, err := fsys.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// SyncFolder makes a folder's entries durable.
func SyncFolder(fsys vfs.FS, dir string) error {
	d, err := fsys.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}
