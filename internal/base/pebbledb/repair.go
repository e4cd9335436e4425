package pebbledb

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// workFolder lies beside the store, since that may be on a disk of its own.
	workFolder = "repairing"
	// A repair needs room for spaceFactor times the store, and spaceMargin more.
	spaceFactor = 4
	spaceMargin = 16 << 20
)

// Rebuild turns what was salvaged into a store that is safe to use. It may write in
// work, where the salvaged store has the name of the original. It returns the path
// of the finished store, closed and synced, or "" if the original is sound.
type Rebuild func(work string, faults []Fault) (store string, err error)

// Repair replaces the store in dir by what rebuild makes of its readable data. It
// returns the folder beside dir that has the original now, or "" if that stays.
func Repair(ctx context.Context, dir string, rebuild Rebuild) (kept string, err error) {
	work := filepath.Join(filepath.Dir(dir), workFolder)
	original := filepath.Join(work, filepath.Base(dir))
	scratch := filepath.Join(work, "scratch")
	if exists(original) { // An earlier repair has stopped while it swapped the stores.
		if exists(dir) {
			_, err = archiveOriginal(work, scratch)
		} else {
			err = move(original, dir)
		}
		if err != nil {
			return "", err
		}
	}
	if err := errors.Join(os.RemoveAll(work), os.MkdirAll(scratch, 0o700)); err != nil {
		return "", err
	}
	store, err := build(ctx, dir, scratch, rebuild)
	if err != nil || store == "" {
		return "", errors.Join(err, os.RemoveAll(work))
	}
	if exists(dir) {
		if err := move(dir, original); err != nil {
			return "", err
		}
	}
	if err := move(store, dir); err != nil {
		return "", err
	}
	return archiveOriginal(work, scratch)
}

func build(ctx context.Context, dir, scratch string, rebuild Rebuild) (store string, err error) {
	if err := checkSpace(dir, scratch); err != nil {
		return "", err
	}
	faults, err := salvageInto(ctx, dir, filepath.Join(scratch, filepath.Base(dir)))
	if err != nil {
		return "", err
	}
	return rebuild(scratch, faults)
}

// checkSpace comes first, since Pebble waits for ever on a full disk.
func checkSpace(dir, scratch string) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	needed := uint64(spaceMargin)
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return err
		}
		needed += spaceFactor * uint64(info.Size())
	}
	usage, err := vfs.Default.GetDiskUsage(scratch)
	if err == nil && usage.AvailBytes < needed {
		return fmt.Errorf("a repair of %s needs %d MiB of free space, and its disk has %d MiB",
			dir, needed>>20, usage.AvailBytes>>20)
	}
	return err
}

// archiveOriginal renames work, which holds the damaged store, to its final name.
func archiveOriginal(work, scratch string) (string, error) {
	if err := os.RemoveAll(scratch); err != nil {
		return "", err
	}
	kept := filepath.Join(filepath.Dir(work), time.Now().UTC().Format("damaged-20060102-150405.000"))
	return kept, move(work, kept)
}

func move(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return errors.Join(SyncFolder(vfs.Default, filepath.Dir(to)), SyncFolder(vfs.Default, filepath.Dir(from)))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
