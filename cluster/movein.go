package cluster

import (
	"context"
	"errors"
	"fmt"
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

// moveIn appends each stream of the single node to the log, and then erases it
// here. After a crash it goes on where the log ends.
func (n *node) moveIn() error {
	if !n.config.MoveIn {
		return nil
	}
	g, ctx := errgroup.WithContext(n.staying)
	g.SetLimit(movers)
	var moved atomic.Int64
	err := n.single.Streams(func(stream string, erased bool) bool {
		g.Go(func() error {
			if err := n.moveStream(ctx, stream); err != nil {
				return fmt.Errorf("move %s into the cluster: %w", stream, err)
			}
			if !erased && moved.Add(1)%moveReport == 0 {
				n.log.Info("moving into the cluster", zap.Int64("streams", moved.Load()))
			}
			return nil
		})
		return ctx.Err() == nil
	})
	if err := errors.Join(g.Wait(), err, n.staying.Err()); err != nil {
		return err
	}
	n.log.Info("the single node's data is in the cluster", zap.Int64("streams", moved.Load()))
	return nil
}

func (n *node) moveStream(ctx context.Context, stream string) error {
	p := n.partitionOf(stream)
	err := n.single.Export(stream, func(u *persistence.Update) error {
		if u.Listing != nil {
			if err := n.host.MovingIn(u.Listing.Scopes); err != nil {
				return err
			}
		}
		return p.write(ctx, stream, func(m mark) (*entry, error) {
			// A session's id is unique, so one that is there has moved already, and gone on.
			switch {
			case u.Erase && m.Last.Seq != 0:
				return nil, nil
			case m.Next > 0 && shared(stream) && m.Writer != n.config.Addr:
				return nil, errors.New("the cluster has one of its own; move data only into a new cluster")
			case m.Erased || u.Seq < m.Next:
				return nil, nil
			}
			return new(entryOf(u)), nil
		})
	})
	if err != nil {
		return err
	}
	head, err := n.single.Head(stream)
	if err != nil || head.Erased {
		return err
	}
	return n.single.Erase(stream, head.Epoch)
}
