package actors

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/snapshot"
	"github.com/troupe/troupe/internal/tool"
	"github.com/troupe/troupe/internal/workspace"
)

const (
	// maxSnapshotFiles bounds the changed paths that a step lists.
	maxSnapshotFiles = 1000
	// lateSnapshotTime bounds the snapshot of what a cancelled call has left.
	lateSnapshotTime = 5 * time.Second
)

// snapshotBefore returns the step's snapshot, with a span opened for the effect
// that is about to start. Only a git checkout is copied, never a folder such as a
// user's home.
func (s scene) snapshotBefore(ctx context.Context, at workspace.Location) *session.Snapshot {
	if !s.host.config.Snapshots || !at.Git {
		return nil
	}
	start := s.takeSnapshot(ctx, at.Root)
	if start == "" {
		return nil
	}
	before := *cmp.Or(s.state.Step().Snapshot, &session.Snapshot{Root: at.Root, Start: start})
	before.Spans = slices.Clone(before.Spans)
	if last := len(before.Spans) - 1; last >= 0 && before.Spans[last].End == start {
		before.Spans[last].End = "" // Nobody has changed anything meanwhile.
	} else {
		before.Spans = append(before.Spans, session.Span{Start: start})
	}
	return &before
}

// snapshotAfter returns the step's snapshot, with its open span closed. Cancelled
// work needs that too, or it could not be undone.
func (s scene) snapshotAfter(ctx context.Context) *session.Snapshot {
	before := s.state.Step().Snapshot
	if before == nil || before.Spans[len(before.Spans)-1].End != "" {
		return nil
	}
	late, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lateSnapshotTime, cancel) })()

	after := *before
	if after.End = s.takeSnapshot(late, after.Root); after.End == "" {
		return nil
	}
	after.Spans = slices.Clone(after.Spans)
	span := &after.Spans[len(after.Spans)-1]
	span.End = after.End
	files, err := s.host.changed(late, after.Root, span.Start, span.End)
	if err != nil {
		s.host.log.Warn("cannot compare snapshots", zap.String("workspace", after.Root), zap.Error(err))
	}
	files = slices.Compact(slices.Sorted(slices.Values(append(files, after.Files...))))
	after.Files = files[:min(len(files), maxSnapshotFiles)]
	return &after
}

// changed returns the files that differ between two snapshots. Either may have
// caught another session's call half-way, which a revert must not bring back.
func (h *Host) changed(ctx context.Context, root, from, to string) ([]string, error) {
	files, err := h.snapshots.Changed(ctx, root, from, to)
	return slices.DeleteFunc(files, tool.HalfSaved), err
}

// takeSnapshot returns "" if it cannot. The turn goes on, and cannot be undone.
func (s scene) takeSnapshot(ctx context.Context, root string) string {
	if s.host.store.Check(s.owner) != nil {
		return ""
	}
	id, err := s.host.snapshots.Take(ctx, root)
	if err != nil && ctx.Err() == nil {
		level := zap.WarnLevel
		if errors.Is(err, snapshot.ErrTooLarge) {
			level = zap.InfoLevel
		}
		s.host.log.Log(level, "cannot take a snapshot", zap.String("workspace", root), zap.Error(err))
	}
	return id
}

// forgetSnapshots frees a workspace's snapshots with its project's last session.
func (h *Host) forgetSnapshots(ctx context.Context, last session.Info) {
	others, err := h.List(ctx, ListQuery{Project: last.Project, Limit: 2})
	if err != nil || len(others) != 1 || others[0].ID != last.ID {
		return
	}
	if at, err := workspace.Resolve(last.Directory); err == nil && at.Git {
		if err := h.snapshots.Forget(ctx, at.Root); err != nil {
			h.log.Warn("cannot remove snapshots", zap.String("workspace", at.Root), zap.Error(err))
		}
	}
}
