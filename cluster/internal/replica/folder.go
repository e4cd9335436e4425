package replica

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/uuid"
	"go.uber.org/zap"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/troupe/troupe/internal/base/atomicfile"
	"github.com/troupe/troupe/internal/base/pebbledb"
	"github.com/troupe/troupe/persistence"
)

// The entries of a node's part of the data folder.
const (
	nodeFile   = "node.json"
	copyFolder = "copy"
	// damagedFile is in the copy's folder once a read has met damage there.
	damagedFile = "damaged"
)

// Folder is what a node must remember of itself, in its part of the data folder.
type Folder struct {
	path string
	// ID tells a node that has restarted from one that was replaced.
	ID string `json:"id"`
	// Logs are the ids of the logs that the copy is of.
	Logs []string `json:"logs,omitempty"`
	// HandingOver says that a move-in has copied everything, so that other nodes may have
	// changed a stream which this one has yet to erase.
	HandingOver bool `json:"handingOver,omitempty"`
}

// OpenFolder reads a node's file in dir, or makes the folder that of a new node.
func OpenFolder(dir string) (*Folder, error) {
	f := &Folder{path: filepath.Join(dir, nodeFile)}
	text, err := os.ReadFile(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		// Without the file, nothing says which log a copy was made of, so it is discarded.
		if err := os.RemoveAll(filepath.Join(dir, copyFolder)); err != nil {
			return nil, err
		}
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
		f.ID = uuid.NewString()
		return f, f.save()
	}
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, f); err != nil || uuid.Validate(f.ID) != nil {
		return nil, fmt.Errorf("%s is damaged: remove it, and the node joins as a new one", f.path)
	}
	return f, nil
}

// BindTo ties the folder to the logs with these ids, and from then on refuses any others.
func (f *Folder) BindTo(logs []string) error {
	switch {
	case f.Logs == nil:
		f.Logs = logs
		return f.save()
	case !slices.Equal(f.Logs, logs):
		return fmt.Errorf("this data folder belongs to another cluster, or its cluster has lost its log: "+
			"check --peers or --nats, or remove %s to join this one", filepath.Dir(f.path))
	}
	return nil
}

func (f *Folder) setHandingOver(on bool) error {
	f.HandingOver = on
	return f.save()
}

func (f *Folder) save() error {
	text, _ := json.Marshal(f) // Strings always encode.
	// A power cut may undo this, which only makes the node a new one.
	return atomicfile.Write(f.path, text, 0o600)
}

// OpenCopy opens this node's copy of the log. It discards a damaged one, since the log has
// all of it. Damage that is found later is given to fail, and mended by the next start.
// files is nil, or a wrapper of the real file system.
func OpenCopy(dir string, files vfs.FS, log *zap.Logger, fail func(error)) (*persistence.Journal, error) {
	dir = filepath.Join(dir, copyFolder)
	marker := filepath.Join(dir, damagedFile)
	o := persistence.Options{FS: files, Logger: log, OnDamage: func(file string) {
		err := fmt.Errorf("this node's copy of the log is damaged in %s: start the node again, which makes it anew", file)
		fail(errors.Join(err, os.WriteFile(marker, nil, 0o600)))
	}}
	cause := errors.New("a part of it cannot be read")
	if _, err := os.Stat(marker); err != nil {
		j, err := persistence.Open(dir, o)
		if err == nil {
			return j, nil
		}
		cause = err
	}
	if damage, ok := errors.AsType[*pebbledb.DamageError](cause); ok {
		cause = damage // without its advice to repair
	}
	log.Warn("this node's copy of the log is made anew", zap.Error(cause))
	if err := os.RemoveAll(dir); err != nil {
		return nil, err
	}
	return persistence.Open(dir, o)
}
