package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/undo"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/snapshot"
)

const (
	// maxSnapshotFiles bounds the changed paths that a step lists.
	maxSnapshotFiles = 1000
	// lateSnapshotTime bounds the snapshot of what a cancelled call has left.
	lateSnapshotTime = 5 * time.Second
)

// cleared reports that a call with effects may start, with what it can change and a
// span opened for it. Only a git checkout is copied, never a folder such as a user's home.
func (c *call) cleared(ctx context.Context, plan *tool.Plan) lifecycle.CallCleared {
	report := lifecycle.CallCleared{Ticket: c.Ticket, Outside: plan.Outside}
	if plan.ChangesNoFile {
		return report
	}
	at := c.offered.Location
	realRoot := followLinks(at.Root)
	report.Target = session.Target{Dir: realRoot}
	if plan.Writes != "" {
		report.Target = session.Target{File: plan.Writes}
	}
	if !c.host.config.Snapshots || !at.Git {
		return report
	}
	span := session.Span{Call: c.Call.ID, File: strings.TrimPrefix(plan.Writes, realRoot+"/"), Began: c.host.now()}
	if !filepath.IsAbs(span.File) {
		c.watchOthers(at.Root, realRoot, report.Target)
		span.Start = c.takeSnapshot(ctx, at.Root)
	}
	before := *cmp.Or(c.state.Step().Snapshot, &session.Snapshot{Root: at.Root})
	before.Start = cmp.Or(before.Start, span.Start)
	before.Spans = append(slices.Clip(before.Spans), span)
	report.Snapshot = &before
	return report
}

// followLinks returns dir itself if it cannot be read.
func followLinks(dir string) string {
	real, _ := workspace.Lookup(dir, func() (string, error) { return filepath.EvalSymlinks(dir) })
	return cmp.Or(real, dir)
}

// watchOthers begins to note what other sessions do to the call's target. If it cannot,
// the author of the call's changes will be unclear.
func (c *call) watchOthers(root, realRoot string, target session.Target) {
	h := c.host
	listen := func(observe func([]session.Event)) (stop func()) {
		return h.hub.listen(everySession, func(events []session.Event, _ bool) { observe(events) })
	}
	if err := h.overlaps.Follow(listen, h.store.EffectsUnderWay); err != nil {
		h.log.Warn("cannot tell which other sessions are at work", zap.String("workspace", root), zap.Error(err))
		return
	}
	h.overlaps.Watch(c.owner.Session, c.Ticket.Message, root, realRoot, target)
}

// snapshotAfter returns the step's snapshot, with the call's span closed. Cancelled
// work needs that too, or it could not be undone.
func (c *call) snapshotAfter(ctx context.Context, job *session.Job) *session.Snapshot {
	before := c.state.Step().Snapshot
	span, found := before.SpanOf(c.Call.ID)
	if !found {
		return nil
	}
	after := *before
	after.Spans = slices.Clone(after.Spans[:len(after.Spans)-1])
	if span.File != "" && !c.succeeded {
		return &after // Whatever has happened to the file, this call has not written it.
	}
	if job != nil {
		span.Job = fmt.Sprintf("%.100s", c.host.tools.secrets.Redact(job.Command))
	}
	if span.Start != "" {
		files := c.closeSpan(ctx, after.Root, &span)
		files = slices.Compact(slices.Sorted(slices.Values(append(files, after.Files...))))
		after.End, after.Files = cmp.Or(span.End, after.End), files[:min(len(files), maxSnapshotFiles)]
	}
	idle := span.Start != "" && span.End == span.Start && span.File == "" && span.Job == ""
	if !idle {
		after.Spans = append(after.Spans, span)
	}
	return &after
}

// closeSpan takes a span's last snapshot, and returns the files that are the call's own.
// If it cannot, the span stays open.
func (c *call) closeSpan(ctx context.Context, root string, span *session.Span) []string {
	late, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lateSnapshotTime, cancel) })()

	h := c.host
	span.End = c.takeSnapshot(late, root)
	span.Ended = h.now()
	if span.End == "" || span.End == span.Start {
		return nil
	}
	err := h.store.CatchUp()
	overlaps := h.overlaps.Collect(c.owner.Session)
	if err == nil && span.File == "" {
		span.Renamed, err = h.snapshots.Renamed(late, root, span.Start, span.End)
		span.Renamed = span.Renamed[:min(len(span.Renamed), maxSnapshotFiles)]
	}
	var files []string
	if err == nil {
		files, span.Overlaps, err = undo.Attribute(late, h.snapshots, root, *span, overlaps)
	}
	if err != nil {
		span.Overlaps = []session.Overlap{{}}
		h.log.Warn("cannot tell whose the changes of a call are", zap.String("workspace", root), zap.Error(err))
	}
	return files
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
	at, err := workspace.Resolve(last.Directory)
	if err != nil { // The directory is gone or hangs, and its snapshots must not stay for ever.
		at = workspace.Stored(last)
	} else if !at.Git {
		return
	}
	if err := h.snapshots.Forget(ctx, at.Root); err != nil {
		h.log.Warn("cannot remove snapshots", zap.String("workspace", at.Root), zap.Error(err))
	}
}
