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
	"slices"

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
	base := m.o.Checkpoints.Base(s.Origin.Key())
	packs, err := base.Hold(ctx, s.ID)
	if err != nil {
		return false, err
	}
	if s.Base.Commit == "" || slices.Contains(commitsOf(packs), s.Base.Commit) {
		return true, nil
	}
	if len(packs) == 0 && sizeOf(m.mirrors.Objects(s.Origin)) > maxBaseBytes {
		return false, nil
	}
	turn := m.basing[crc32.ChecksumIEEE([]byte(s.Origin.Key()))%uint32(len(m.basing))]
	if err := turn.acquire(ctx); err != nil {
		return false, err
	}
	defer turn.release()
	_, err = base.Add(ctx, s.Base.Commit, s.Base, func(out io.Writer) error {
		return m.mirrors.WritePack(ctx, s.Origin, s.Base.Commit, commitsOf(packs), &limitedWriter{out, maxBaseBytes})
	})
	switch {
	case errors.Is(err, checkpoint.ErrTooLarge):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("%w: cannot keep the repository's history: %w", session.ErrUnavailable, err)
	}
	return true, nil
}

func commitsOf(packs []checkpoint.Pack) (commits []string) {
	for _, p := range packs {
		commits = append(commits, p.Name)
	}
	return commits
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
	for _, p := range packs {
		if m.mirrors.Has(ctx, origin, p.Name) {
			continue
		}
		var base mirror.Base
		if err := json.Unmarshal(p.Meta, &base); err != nil {
			return err
		}
		if err := m.mirrors.ReadPack(ctx, origin, base, m.o.Checkpoints.Content(ctx, p.Entry)); err != nil {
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
