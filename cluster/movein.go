package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/persistence"
)

const (
	// movers is how many streams move in at once, and moveReport how many between
	// two lines of progress.
	movers     = 32
	moveReport = 1000
)

// checkSingle keeps sessions from vanishing, or from being shared, by surprise.
func (n *node) checkSingle() error {
	stored := false
	err := n.single.Streams(func(_ string, erased bool) bool {
		stored = !erased
		return false
	})
	if stored && !n.config.MoveIn {
		return errors.New("this data folder holds a single node's sessions: give --move-in to move them into the cluster, or choose another with --data")
	}
	return err
}

var errMovingIn = unavailable(errors.New("the data is still moving in from a single node"))

// moveIn appends every stream of the single node to the log, and only then lets
// any be used, so that no parent goes on without its child. After a crash it goes
// on where the log ends.
func (n *node) moveIn() error {
	if !n.config.MoveIn {
		return nil
	}
	// The streams are listed before any is erased. A walk beside the handover would meet
	// each again as a tombstone, which can be seen before its erasure has returned.
	var sessions, others, tombstones []string
	err := n.single.Streams(func(stream string, erased bool) bool {
		switch {
		case erased:
			tombstones = append(tombstones, stream)
		case shared(stream):
			others = append(others, stream)
		default:
			sessions = append(sessions, stream)
		}
		return true
	})
	if err != nil {
		return err
	}
	if err := n.moveEach("copying into the cluster", slices.Concat(sessions, others, tombstones), n.appendSingle); err != nil {
		return err
	}
	if err := n.folder.setHandingOver(true); err != nil {
		return err
	}
	// Another node resumes a session at once, and needs its outbox and its approvals then.
	if err := n.moveEach("handing shared data over to the cluster", others, n.handOver); err != nil {
		return err
	}
	if err := n.moveEach("handing sessions over to the cluster", sessions, n.handOver); err != nil {
		return err
	}
	return n.folder.setHandingOver(false)
}

func (n *node) moveEach(job string, streams []string, do func(context.Context, string) error) error {
	g, ctx := errgroup.WithContext(n.staying)
	g.SetLimit(movers)
	var done atomic.Int64
	for _, stream := range streams {
		if ctx.Err() != nil {
			break
		}
		g.Go(func() error {
			if err := do(ctx, stream); err != nil {
				return fmt.Errorf("move %s into the cluster: %w", stream, err)
			}
			if count := done.Add(1); count%moveReport == 0 {
				n.log.Info(job, zap.Int64("streams", count))
			}
			return nil
		})
	}
	if err := errors.Join(g.Wait(), n.staying.Err()); err != nil {
		return err
	}
	n.log.Info(job+": done", zap.Int64("streams", done.Load()))
	return nil
}

func (n *node) appendSingle(ctx context.Context, stream string) error {
	return n.single.Export(stream, func(u *persistence.Update) error {
		u.Indexed, u.Listing, u.Recovery = false, nil, nil
		return n.partitionOf(stream).write(ctx, stream, func(m mark) (*entry, error) {
			switch {
			case n.folder.HandingOver && !m.Moving && m.Last.Seq != 0:
				return nil, nil // It has been handed over, and other nodes may have changed it.
			case m.Moving && len(u.Records) > 0 && u.Seq > m.Next:
				return nil, errBrokenChain
			case m.Moving && u.Seq < m.Next, u.Erase && m.Last.Seq != 0:
				return nil, nil
			case m.Moving || m.Next == 0 && !m.Erased:
				e := entryOf(u)
				e.Moving = !u.Erase
				return &e, nil
			case shared(stream) && m.Writer != n.folder.ID:
				return nil, errors.New("the cluster has one of its own; move data only into a new cluster")
			}
			return nil, nil // A session's id is unique, so it has been handed over already.
		})
	})
}

// handOver gives a stream its indexes, which lets others find it, and erases it here.
func (n *node) handOver(ctx context.Context, stream string) error {
	head, err := n.single.Head(stream)
	if err != nil {
		return err
	}
	index := persistence.Update{Commit: persistence.Commit{Epoch: head.Epoch}, Indexed: true}
	err = n.single.Export(stream, func(u *persistence.Update) error {
		index.Listing, index.Recovery = u.Listing, u.Recovery
		return nil
	})
	if err == nil && index.Listing != nil {
		err = n.host.MovingIn(index.Listing.Scopes)
	}
	if err != nil {
		return err
	}
	err = n.partitionOf(stream).write(ctx, stream, func(m mark) (*entry, error) {
		if !m.Moving {
			return nil, nil
		}
		return new(entryOf(&index)), nil
	})
	if err != nil {
		return err
	}
	return n.single.Erase(stream, head.Epoch)
}
