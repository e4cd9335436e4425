package managed

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace/checkpoint"
	"github.com/troupe/troupe/internal/workspace/mirror"
)

// maxBaseBytes bounds the history that one workspace adds to the journal.
const maxBaseBytes = 1 << 30

var baselessWarning = fmt.Sprintf("The repository's history is too large to keep (over %d GiB, or %d increments). "+
	"A node that lacks this workspace's first commit must fetch it from the repository.", maxBaseBytes>>30, checkpoint.MaxPacks)

// keepBase makes a workspace's first commit and its history durable, so that the workspace
// outlives a force-push or a lost origin. It reports false if they are too large.
func (m *Manager) keepBase(ctx context.Context, s stored) (kept bool, err error) {
	packs, err := m.o.Checkpoints.Base(s.Origin.Key()).Hold(ctx, s.ID)
	if err != nil {
		return false, err
	}
	if len(packs) == 0 && sizeOf(m.mirrors.Objects(s.Origin)) > maxBaseBytes {
		return false, nil
	}
	return m.keepMirror(ctx, s, packs)
}

// keepMirror adds to the packs of a base, which the workspace holds, all that its git can borrow
// from the mirror. It reports false if that is too large.
func (m *Manager) keepMirror(ctx context.Context, s stored, packs []checkpoint.Pack) (kept bool, err error) {
	next, err := m.mirrors.NextIncrement(ctx, s.Origin, s.Base.Commit, incrementsOf(packs))
	if err != nil || next.Commit == "" {
		return true, err
	}
	turn := m.basing[crc32.ChecksumIEEE([]byte(s.Origin.Key()))%uint32(len(m.basing))]
	if err := turn.Acquire(ctx); err != nil {
		return false, err
	}
	defer turn.Release()
	base := m.o.Checkpoints.Base(s.Origin.Key())
	packs, err = base.Packs() // Those who had their turn before may have added some.
	for err == nil {          // Each round adds a pack, and their number is bounded.
		before := incrementsOf(packs)
		next, err = m.mirrors.NextIncrement(ctx, s.Origin, s.Base.Commit, before)
		if err != nil || next.Commit == "" {
			return true, err
		}
		packs, err = base.Add(ctx, next.Commit, next, func(out io.Writer) error {
			return m.mirrors.WritePack(ctx, s.Origin, next, before, &limitedWriter{out, maxBaseBytes})
		})
	}
	if errors.Is(err, checkpoint.ErrTooLarge) {
		return false, nil
	}
	return false, fmt.Errorf("%w: cannot keep the repository's history: %w", session.ErrUnavailable, err)
}

// keepBorrowed is keepMirror for a checkout that exists, since a creation that was cut short may
// have added to its mirror. It reads nothing from the journal while the mirror stays the same.
func (m *Manager) keepBorrowed(ctx context.Context, w *slot) error {
	s := w.stored
	tips := m.mirrors.TipsDigest(s.Origin)
	if s.Baseless || tips == w.keptTips {
		return nil
	}
	packs, err := m.o.Checkpoints.Base(s.Origin.Key()).Packs()
	if err != nil {
		return err
	}
	if _, err := m.keepMirror(ctx, s, packs); err != nil {
		return err
	}
	w.keptTips = tips
	return nil
}

func incrementsOf(packs []checkpoint.Pack) []mirror.Increment {
	increments := make([]mirror.Increment, len(packs))
	for i, p := range packs {
		increments[i].Commit = p.Name
		_ = json.Unmarshal(p.Meta, &increments[i]) // The journal has checked what the host has written.
	}
	return increments
}

// fetchBase gives this node's mirror a workspace's history: from the journal, or else from the origin.
func (m *Manager) fetchBase(ctx context.Context, s stored) error {
	keptErr := m.readPacks(ctx, s.Origin)
	if err := m.mirrors.Fetch(ctx, s.Origin, s.Base); err != nil {
		return errors.Join(keptErr, err)
	}
	m.warn(s.ID, "cannot read all of a repository's kept history", keptErr)
	return nil
}

// readPacks reads in every pack that the mirror lacks, also those after a workspace's own,
// since git does not write an object into a clone if the clone's mirror has it.
func (m *Manager) readPacks(ctx context.Context, origin mirror.Repository) error {
	packs, err := m.o.Checkpoints.Base(origin.Key()).Packs()
	if err != nil {
		return err
	}
	for i, increment := range incrementsOf(packs) {
		if m.mirrors.HasIncrement(ctx, origin, increment) {
			continue
		}
		if err := m.mirrors.ReadPack(ctx, origin, increment, m.o.Checkpoints.Content(ctx, packs[i].Entry)); err != nil {
			return err
		}
	}
	return nil
}

// sizeOf returns the size of the files beneath dir that can be read.
func sizeOf(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
		return nil
	})
	return size
}

// A limitedWriter fails with [checkpoint.ErrTooLarge] once it has no room.
type limitedWriter struct {
	out  io.Writer
	room int64
}

func (l *limitedWriter) Write(p []byte) (int, error) {
	l.room -= int64(len(p))
	if l.room < 0 {
		return 0, checkpoint.ErrTooLarge
	}
	return l.out.Write(p)
}
