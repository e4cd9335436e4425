package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/cluster/internal/replog"
	"github.com/troupe/troupe/persistence"
)

const (
	// maxConcurrentMoves is how many streams move in at once.
	maxConcurrentMoves = 32
	// streamsPerLogLine is how many streams move between two reports of progress.
	streamsPerLogLine = 1000
)

// ErrMovingIn refuses a stream that has not been handed over to the cluster yet.
var ErrMovingIn = replog.Unavailable(errors.New("the data is still moving in from a single node"))

// mover moves a single node's streams into the log.
type mover struct {
	journal *Journal
	single  *persistence.Journal
	// notify is told the lists of each stream that is handed over.
	notify func(scopes []string) error
}

// MoveIn appends every stream of a single node's journal to the log, and only then lets
// any be used, so that no parent goes on without its child. It erases the streams from
// single. After a crash it goes on where the log ends. It must precede GoLive.
func (j *Journal) MoveIn(ctx context.Context, single *persistence.Journal, notify func(scopes []string) error) error {
	m := mover{journal: j, single: single, notify: notify}
	// The streams are listed before any is erased. A walk during the handover would meet
	// each again as a tombstone, which can be seen before its erasure has returned.
	var sessions, shared, tombstones []string
	err := single.Streams(func(stream string, erased bool) bool {
		switch {
		case erased:
			tombstones = append(tombstones, stream)
		case isShared(stream) || isWorkspace(stream):
			shared = append(shared, stream)
		default:
			sessions = append(sessions, stream)
		}
		return true
	})
	if err != nil {
		return err
	}
	all := slices.Concat(sessions, shared, tombstones)
	if err := m.forEach(ctx, "copying into the cluster", all, m.copyContent); err != nil {
		return err
	}
	if err := j.folder.setHandingOver(true); err != nil {
		return err
	}
	// Another node resumes a session at once, and needs its outbox, approvals and workspace then.
	if err := m.forEach(ctx, "handing shared data over to the cluster", shared, m.handOver); err != nil {
		return err
	}
	if err := m.forEach(ctx, "handing sessions over to the cluster", sessions, m.handOver); err != nil {
		return err
	}
	return j.folder.setHandingOver(false)
}

func (m mover) forEach(ctx context.Context, job string, streams []string, do func(context.Context, string) error) error {
	g, groupCtx := errgroup.WithContext(ctx)
	g.SetLimit(maxConcurrentMoves)
	var done atomic.Int64
	for _, stream := range streams {
		if groupCtx.Err() != nil {
			break
		}
		g.Go(func() error {
			if err := do(groupCtx, stream); err != nil {
				return fmt.Errorf("move %s into the cluster: %w", stream, err)
			}
			count := done.Add(1)
			if count%streamsPerLogLine == 0 {
				m.journal.logger.Info(job, zap.Int64("streams", count))
			}
			return nil
		})
	}
	if err := errors.Join(g.Wait(), ctx.Err()); err != nil {
		return err
	}
	m.journal.logger.Info(job+": done", zap.Int64("streams", done.Load()))
	return nil
}

// copyContent appends a stream without its indexes, so that nobody finds it yet.
func (m mover) copyContent(ctx context.Context, stream string) error {
	p := m.journal.partitionOf(stream)
	return m.single.Export(stream, func(u *persistence.Update) error {
		u.Indexed = false
		u.Listing = nil
		u.Recovery = nil
		return p.write(ctx, stream, func(s streamState) (*entry, error) { return m.contentEntry(stream, u, s) })
	})
}

// contentEntry returns the entry for one update of a stream, or nil if the log has it already.
func (m mover) contentEntry(stream string, u *persistence.Update, s streamState) (*entry, error) {
	folder := m.journal.folder
	inLog := s.Last.Seq != 0
	unused := s.Next == 0 && !s.Erased
	switch {
	case folder.HandingOver && inLog && !s.Moving:
		return nil, nil // It has been handed over, and other nodes may have changed it.
	case s.Moving && len(u.Records) > 0 && u.Seq > s.Next:
		return nil, errBrokenChain
	case s.Moving && u.Seq < s.Next:
		return nil, nil // An earlier run has copied this update.
	case u.Erase && inLog:
		return nil, nil // A tombstone must not replace what the cluster has.
	case s.Moving || unused:
		e := entryOf(u)
		e.Moving = !u.Erase
		return &e, nil
	case isShared(stream) && s.Writer != folder.ID:
		return nil, errors.New("the cluster has one of its own; move data only into a new cluster")
	}
	return nil, nil // A session's id is unique, so it has been handed over already.
}

// handOver gives a stream its indexes, which lets others find it, and erases the original.
func (m mover) handOver(ctx context.Context, stream string) error {
	head, err := m.single.Head(stream)
	if err != nil {
		return err
	}
	index := persistence.Update{Commit: persistence.Commit{Epoch: head.Epoch}, Indexed: true}
	err = m.single.Export(stream, func(u *persistence.Update) error {
		index.Listing = u.Listing
		index.Recovery = u.Recovery
		return nil
	})
	if err != nil {
		return err
	}
	if index.Listing != nil {
		if err := m.notify(index.Listing.Scopes); err != nil {
			return err
		}
	}
	err = m.journal.partitionOf(stream).write(ctx, stream, func(s streamState) (*entry, error) {
		if !s.Moving {
			return nil, nil
		}
		return new(entryOf(&index)), nil
	})
	if err != nil {
		return err
	}
	return m.single.Erase(stream, head.Epoch)
}
