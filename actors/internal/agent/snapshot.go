package agent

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
	// lateSnapshotTimeout bounds the snapshot of what a cancelled call has left.
	lateSnapshotTimeout = 5 * time.Second
)

// clearToStart reports that a call with effects may start, and what it can change. It opens
// the call's span: the stretch between a snapshot before the call and one after it.
// Only a git checkout gets snapshots, never a folder such as a user's home. In a managed workspace
// they are checkpoints, so that undo finds them on every node.
func (c *call) clearToStart(ctx context.Context, plan *tool.Plan) lifecycle.CallCleared {
	report := lifecycle.CallCleared{Ticket: c.Ticket, Outside: plan.Outside}
	if plan.ChangesNoFile {
		return report
	}
	at := c.offered.Location
	realRoot := workspace.FollowLinks(at.Root)
	report.Target = session.Target{Dir: realRoot}
	if plan.Writes != "" {
		report.Target = session.Target{File: plan.Writes}
	}
	if c.checkout == nil && (!c.Config.Snapshots || !at.Git) {
		return report
	}
	root := at.Root // as the journal spells it
	span := session.Span{Call: c.Call.ID, File: strings.TrimPrefix(plan.Writes, realRoot+"/"), Began: c.now()}
	if c.checkout != nil {
		root = c.checkout.Directory
		span.Rebuilds = c.checkout.Rebuilds
	}
	before := session.Snapshot{Root: root}
	if earlier := c.State.Step().Snapshot; earlier != nil {
		before = *earlier
	}
	if outside := filepath.IsAbs(span.File); !outside {
		if err := c.Overlaps.Watch(c.Owner.Session, c.Ticket.Message, root, realRoot, report.Target); err != nil {
			// The call goes on, and the author of its changes will be unclear.
			c.Log.Warn("cannot tell which other sessions are at work", zap.String("workspace", at.Root), zap.Error(err))
		}
		span.Start = c.takeSnapshot(ctx, at.Root)
	}
	before.Start = cmp.Or(before.Start, span.Start)
	before.Spans = append(slices.Clip(before.Spans), span)
	report.Snapshot = &before
	report.Notice = c.notice
	return report
}

// A takeFunc returns the id of a snapshot of the workspace at root, or "" if there is none.
type takeFunc func(ctx context.Context, root string) string

// snapshotAfter returns the step's snapshot, with the call's span closed. Cancelled
// work needs that too, or it could not be undone.
func (c *call) snapshotAfter(ctx context.Context, job *session.Job, take takeFunc) *session.Snapshot {
	before := c.State.Step().Snapshot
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
		span.Job = fmt.Sprintf("%.100s", c.Secrets.Redact(job.Command))
	}
	if span.Start != "" {
		files := append(c.closeSpan(ctx, &span, take), after.Files...)
		slices.Sort(files)
		after.Files = firstFiles(slices.Compact(files))
		after.End = cmp.Or(span.End, after.End)
	}
	unchanged := span.Start != "" && span.End == span.Start
	if !unchanged || span.File != "" || span.Job != "" {
		after.Spans = append(after.Spans, span)
	}
	return &after
}

func firstFiles(files []string) []string { return files[:min(len(files), maxSnapshotFiles)] }

// closeSpan takes a span's last snapshot, and returns the files that the call has changed.
// If it cannot take the snapshot, the span stays open.
func (c *call) closeSpan(ctx context.Context, span *session.Span, take takeFunc) []string {
	late, stop := outlast(ctx)
	defer stop()
	root := c.State.Step().Snapshot.Root
	if c.checkout != nil {
		root = c.checkout.Root
	}
	span.End = take(late, root)
	span.Ended = c.now()
	if span.End == "" || span.End == span.Start {
		return nil
	}
	files, err := c.attributeChanges(late, root, span)
	if err != nil {
		span.Overlaps = []session.Overlap{{}} // The zero overlap stands for anyone.
		c.Log.Warn("cannot tell which changes a call has made", zap.String("workspace", root), zap.Error(err))
	}
	return files
}

// outlast returns a context that ends lateSnapshotTimeout after ctx does.
func outlast(ctx context.Context) (context.Context, context.CancelFunc) {
	late, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(lateSnapshotTimeout, cancel) })
	return late, func() {
		stop()
		cancel()
	}
}

// attributeChanges notes in span what was renamed and what other sessions may have changed.
// It returns the files that the call is known to have changed.
func (c *call) attributeChanges(ctx context.Context, root string, span *session.Span) ([]string, error) {
	overlaps, err := c.overlaps(root, span)
	if err != nil {
		return nil, err
	}
	if span.File == "" {
		renamed, err := c.Workspace.Snapshots.Renamed(ctx, root, span.Start, span.End)
		if err != nil {
			return nil, err
		}
		span.Renamed = firstFiles(renamed)
	}
	var own []string
	own, span.Overlaps, err = undo.Attribute(ctx, c.Workspace.Snapshots, root, *span, overlaps)
	return own, err
}

// overlaps returns what other sessions have done during span.
func (c *call) overlaps(root string, span *session.Span) ([]session.Overlap, error) {
	if c.Reattach {
		return c.Overlaps.Recall(c.Owner.Session, c.State.Step().Snapshot.Root, workspace.FollowLinks(root), span.Began)
	}
	return c.Overlaps.Collect(c.Owner.Session)
}

// takeSnapshot returns "" if it cannot, and leaves a notice. The call then goes on, and cannot be
// undone. In a managed workspace too, since it may be the call that makes room.
func (c *call) takeSnapshot(ctx context.Context, root string) string {
	if err := c.CheckOwner(); err != nil {
		return ""
	}
	if c.checkout != nil {
		saved, _ := c.saveOnce(ctx) // The checkpoint after the call must succeed.
		return saved.Snapshot
	}
	c.Shared.pin(c.Ticket.Message, c.Workspace.Snapshots, root)
	id, err := c.Workspace.Snapshots.Take(ctx, root)
	if err == nil || ctx.Err() != nil {
		return id
	}
	level, subject := zap.WarnLevel, "no snapshot"
	if errors.Is(err, snapshot.ErrTooLarge) {
		level, subject = zap.InfoLevel, "too large for a snapshot"
	}
	c.Log.Log(level, "cannot take a snapshot", zap.String("workspace", root), zap.Error(err))
	text := c.Secrets.Redact(fmt.Sprintf("No snapshot was taken, so these changes have no diff and cannot be undone: %.500v", err))
	c.notice = &lifecycle.Notice{Cause: session.CauseUnsaved, Text: text, Description: text, Subjects: []string{subject}}
	return ""
}
