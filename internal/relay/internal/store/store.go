// Package store keeps what a relay must remember, in Pebble: users, the hashes
// of their tokens, their sessions' titles and organizations, and the outcomes of
// their mutations.
//
// It guarantees that a write is synced when it returns, that one process has the
// folder at a time, and that a folder of a newer format stays untouched. No
// token can be read back from it.
//
// Callers must close it, and must not change one user's sessions or outcomes
// from two goroutines at once.
package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/atomicfile"
	"github.com/troupe/troupe/internal/base/connlimit"
	"github.com/troupe/troupe/internal/base/pebbledb"
)

// FormatVersion covers the keys below, and their values, which are JSON.
//
//	user/<name>               User
//	token/<SHA-256, in hex>   Token
//	session/<user>/<id>       Session
//	count/<user>              the number of the user's sessions
//	outcome/<user>/<slot>     Outcome
//
// A user's name has no slash, so no user's keys begin with another's prefix.
const FormatVersion = 1

const (
	lockFile     = "lock"
	formatFile   = "format"
	pebbleFolder = "store"
)

// ErrLocked means that the folder is open elsewhere.
var ErrLocked = errors.New("another relay has the folder")

// Store is an open folder.
type Store struct {
	db   *pebbledb.DB
	lock *os.File
	// users serializes changes to users and tokens.
	users sync.Mutex
}

// Open opens the store in dir, and creates it if needed. It refuses a damaged store, which may
// have lost a synced write such as the revocation of a token.
func Open(dir string, log *zap.Logger) (*Store, error) {
	s, err := lockFolder(dir)
	if err != nil {
		return nil, err
	}
	s.db, err = openPebble(dir, log)
	if damage, ok := errors.AsType[*pebbledb.DamageError](err); ok {
		err = fmt.Errorf("it is damaged: %w. Run `troupe relay repair --data %s`", damage, filepath.Dir(dir))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the relay's store in %s: %w", dir, err), s.unlock())
	}
	return s, nil
}

func openPebble(dir string, log *zap.Logger) (*pebbledb.DB, error) {
	return pebbledb.Open(filepath.Join(dir, pebbleFolder), &pebble.Options{
		FS:                 vfs.Default,
		MaxOpenFiles:       connlimit.Own().Store,
		Logger:             pebbleLogger{log.Sugar()},
		FormatMajorVersion: pebble.FormatValueSeparation,
		EventListener: &pebble.EventListener{
			// After a disk error Pebble retries the flush forever and writes hang, so exit instead.
			FlushEnd: func(info pebble.FlushInfo) {
				if pebbledb.IsDiskError(info.Err) {
					log.Fatal("the relay's store cannot write", zap.Error(info.Err))
				}
			},
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				log.Error("a part of the relay's store cannot be read: stop the relay, and run `troupe relay repair`",
					zap.String("file", info.Path))
			},
		},
	})
}

// lockFolder locks dir and checks its format. The store that it returns has no database yet.
func lockFolder(dir string) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the relay's folder: %w", err)
	}
	lock, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = ErrLocked
		}
		return nil, errors.Join(fmt.Errorf("%w: %s", err, dir), lock.Close())
	}
	s := &Store{lock: lock}
	if err := checkFormat(dir); err != nil {
		return nil, errors.Join(err, s.unlock())
	}
	return s, nil
}

// Close releases the folder.
func (s *Store) Close() error { return errors.Join(s.db.Close(), s.unlock()) }

// unlock releases the lock explicitly. Closing the file is not enough, because a child process
// shares the lock between its fork and its exec.
func (s *Store) unlock() error {
	return errors.Join(syscall.Flock(int(s.lock.Fd()), syscall.LOCK_UN), s.lock.Close())
}

func checkFormat(dir string) error {
	path := filepath.Join(dir, formatFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return createFormat(dir)
	}
	if err != nil {
		return err
	}
	version, err := strconv.Atoi(strings.TrimSpace(string(text)))
	switch {
	case err != nil || version < 1:
		return fmt.Errorf("%s holds %.32q, not a format version", path, text)
	case version > FormatVersion:
		return fmt.Errorf("%s has format version %d, and this release reads up to version %d: use a newer troupe",
			dir, version, FormatVersion)
	}
	return nil
}

// createFormat sets up a new folder. It creates Pebble's folder before the format file, so
// a format file without that folder always means damage.
func createFormat(dir string) error {
	path := filepath.Join(dir, formatFile)
	err := pebbledb.Prepare(vfs.Default, filepath.Join(dir, pebbleFolder))
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s is missing", path)
	}
	if err != nil {
		return err
	}
	if err := atomicfile.Write(path, fmt.Appendln(nil, FormatVersion), 0o666); err != nil {
		return err
	}
	return pebbledb.SyncFolder(vfs.Default, dir)
}

// pebbleLogger logs Pebble's routine messages at debug level. Its Fatalf ends the process.
type pebbleLogger struct{ *zap.SugaredLogger }

func (l pebbleLogger) Infof(format string, args ...any) { l.Debugf(format, args...) }
