package pebbledb

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// checkTries is how many inspections of an open store must agree on a fault. Its
// files change meanwhile, so a single one can be wrong.
const checkTries = 3

// DamageError means that a store may lack writes which were synced.
type DamageError struct{ Faults []Fault }

func (e *DamageError) Error() string {
	problems := make([]string, len(e.Faults))
	for i, fault := range e.Faults {
		problems[i] = fault.Problem
	}
	return strings.Join(problems, "; ")
}

// DB is an open store.
type DB struct {
	*pebble.DB
	fs      vfs.FS
	dir     string
	witness *witness
}

// Open opens the store in dir. A folder with no store is damage, unless [Prepare]
// has made it. o must have its FS and its Logger set.
func Open(dir string, o *pebble.Options) (*DB, error) {
	extents, hasWitness, err := readWitness(o.FS, dir)
	if err != nil {
		return nil, err
	}
	in, err := inspect(o.FS, dir, extents, hasWitness)
	if err != nil {
		return nil, err
	}
	if len(in.faults) > 0 {
		return nil, &DamageError{in.faults}
	}
	db := &DB{fs: o.FS, dir: dir}
	if db.witness, err = openWitness(o.FS, dir, extents); err != nil {
		return nil, err
	}
	o = o.Clone()
	o.FS = watchedFS{o.FS, db.witness}
	if db.DB, err = openPebble(dir, o); err != nil {
		return nil, errors.Join(err, db.witness.close())
	}
	if in.isNew {
		if err := markCreated(db.fs, dir); err != nil {
			return nil, errors.Join(err, db.Close())
		}
	}
	return db, nil
}

// openPebble gives up if the logs cannot be flushed. Pebble would try that for ever
// and cannot be cancelled, so its goroutines are left blocked.
func openPebble(dir string, o *pebble.Options) (*pebble.DB, error) {
	type result struct {
		db  *pebble.DB
		err error
	}
	var first sync.Once
	results := make(chan result, 1)
	finish := func(r result) (won bool) {
		first.Do(func() {
			won = true
			results <- r
		})
		return won
	}
	listener := pebble.EventListener{}
	if o.EventListener != nil {
		listener = *o.EventListener
	}
	flushEnd := listener.FlushEnd
	listener.FlushEnd = func(info pebble.FlushInfo) {
		if isSystemError(info.Err) {
			abandoned := finish(result{err: info.Err})
			if abandoned {
				select {} // Blocking here keeps Pebble from retrying the flush.
			}
		}
		if flushEnd != nil {
			flushEnd(info)
		}
	}
	o.EventListener = &listener
	o.FS = unlockedFS{o.FS}
	go func() {
		defer func() {
			if r := recover(); r != nil {
				finish(result{err: fmt.Errorf("%v", r)})
			}
		}()
		db, err := pebble.Open(dir, o)
		finish(result{db, err})
	}()
	r := <-results
	if r.err != nil && !isSystemError(r.err) {
		return nil, &DamageError{[]Fault{{Problem: strings.Join(strings.Fields(r.err.Error()), " ")}}}
	}
	return r.db, r.err
}

// unlockedFS leaves locking to the caller, so that an abandoned Open holds no lock.
type unlockedFS struct{ vfs.FS }

func (unlockedFS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

// isSystemError tells a refusal by the system, such as a full disk, from damage.
func isSystemError(err error) bool {
	_, ok := errors.AsType[syscall.Errno](err)
	return ok && !errors.Is(err, fs.ErrNotExist)
}

// IsDiskError reports whether a write has failed on a disk that is full or broken.
func IsDiskError(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return slices.Contains([]syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EIO, syscall.EROFS}, errno)
}

// Check returns the faults for which [Open] would refuse the store's logs or its
// manifest now. Others may write meanwhile.
func (db *DB) Check() ([]Fault, error) {
	var lasting []Fault
	for try := range checkTries {
		in, err := inspect(db.fs, db.dir, db.witness.current(), true)
		if err != nil {
			return nil, err
		}
		if try == 0 {
			lasting = slices.Clone(in.faults)
		}
		lasting = slices.DeleteFunc(lasting, func(old Fault) bool {
			return !slices.ContainsFunc(in.faults, func(f Fault) bool { return f.Problem == old.Problem })
		})
		if len(lasting) == 0 {
			break
		}
	}
	return lasting, nil
}

// Close closes Pebble, and syncs the witness.
func (db *DB) Close() error { return errors.Join(db.DB.Close(), db.witness.close()) }
