package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/troupe/troupe/internal/base/atomicfile"
)

const (
	recordFile     = "host.json"
	maxRecordBytes = 4 << 10
)

// Record says where the host of a data folder listens.
//
// The host holds a record lock on the file, which the kernel frees however the
// host dies. A pid alone would not do: in a container, every host has the same.
type Record struct {
	URL string `json:"url"`
	PID int    `json:"pid"`
	// Kept says that the host's password is the one in the data folder.
	Kept bool `json:"passwordKept"`
	// Brief says that the host lives inside a command such as troupe run, and ends with it.
	Brief bool `json:"brief,omitempty"`
	// Certificate is the one that a host with TLS shows to local commands.
	Certificate []byte `json:"certificate,omitempty"`
}

// Find returns the record of the live host of a data folder, if it has one. The
// host's own process must not call it: closing the file would free the lock.
func Find(dataDir string) (Record, bool, error) {
	file, err := os.Open(filepath.Join(dataDir, recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return Record{}, false, nil
	}
	if err != nil {
		return Record{}, false, fmt.Errorf("look for a running host: %w", err)
	}
	defer file.Close()
	holder := syscall.Flock_t{Type: syscall.F_WRLCK}
	if err := syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &holder); err != nil {
		return Record{}, false, fmt.Errorf("test the lock on %s: %w", file.Name(), err)
	}
	if holder.Type == syscall.F_UNLCK {
		return Record{}, false, nil
	}
	var r Record
	if err := json.NewDecoder(io.LimitReader(file, maxRecordBytes)).Decode(&r); err != nil {
		return Record{}, false, fmt.Errorf("read %s: %w", file.Name(), err)
	}
	// A host that goes by another pid is in another container, and so is its URL.
	if int(holder.Pid) != r.PID {
		return Record{}, false, nil
	}
	return r, true, nil
}

// writeRecord returns the locked file. The record is live until that is closed.
func writeRecord(dataDir string, r Record) (*os.File, error) {
	text, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dataDir, recordFile)
	if err := atomicfile.Write(path, append(text, '\n'), 0o600); err != nil {
		return nil, fmt.Errorf("record the host: %w", err)
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return nil, fmt.Errorf("open the host's record: %w", err)
	}
	if err := lockRecord(file); err != nil {
		return nil, errors.Join(err, removeRecord(dataDir, file))
	}
	return file, nil
}

func lockRecord(file *os.File) error {
	if err := syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}); err != nil {
		return fmt.Errorf("lock the host's record: %w", err)
	}
	return nil
}

func removeRecord(dataDir string, file *os.File) error {
	err := os.Remove(filepath.Join(dataDir, recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return errors.Join(err, file.Close())
}
