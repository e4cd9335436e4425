package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/internal/base/await"
)

// quietWait is how long a voter waits for the others before it says so.
const quietWait = 10 * time.Second

// rejoin lets a lost group back into Raft once that is safe.
//
// Say that A and C acknowledged a write while B lagged, and C then lost its disk. If
// C began to refill and A was lost, a half-filled C would elect B, and the write
// would be gone without a trace.
func (k *keeper) rejoin(ctx context.Context, group, stream string) {
	streams := []string{stream}
	if group == metaGroup {
		streams = k.awaitStreams(ctx)
	}
	g, waiting := errgroup.WithContext(ctx)
	for _, stream := range streams {
		g.Go(func() error { return k.awaitOthers(waiting, k.broker.newLog(stream), false) })
	}
	if g.Wait() != nil || ctx.Err() != nil {
		return
	}
	if err := k.voter.replica.rejoin(group); err != nil {
		k.broker.fail(fmt.Errorf("write the replica's receipt: %w", err))
	}
	k.changed.Raise()
}

// awaitStreams returns the streams that either other voter has. In a new cluster
// there are none.
func (k *keeper) awaitStreams(ctx context.Context) (streams []string) {
	seen := map[string]bool{}
	for _, peer := range k.broker.options.others() {
		var reports map[string]report
		_ = k.insist(ctx, "this voter is empty, and joins only once it has heard from both others", func() (err error) {
			reports, err = k.broker.askVoter(ctx, peer, question{})
			return err
		}) // The caller sees that ctx has ended.
		for stream := range reports {
			if !seen[stream] {
				seen[stream] = true
				streams = append(streams, stream)
			}
		}
	}
	return streams
}

// awaitOthers returns once both other voters hold all of a log that was acknowledged
// before the call, and one of them has since been found whole. With takeTurns it also
// lets a damaged voter that comes earlier in the peer list go first.
func (k *keeper) awaitOthers(ctx context.Context, l *Log, takeTurns bool) error {
	var barrier uint64
	why := "this replica of " + l.stream + " refills only once both other voters hold all of it. " + k.lastResort()
	return k.insist(ctx, why, func() (err error) {
		if barrier == 0 {
			brief, cancel := context.WithTimeout(ctx, healthTimeout)
			defer cancel()
			if barrier, err = l.Barrier(brief); err != nil {
				return err
			}
		}
		return k.checkOthers(ctx, question{Stream: l.stream, UpTo: barrier}, takeTurns)
	})
}

func (k *keeper) checkOthers(ctx context.Context, q question, takeTurns bool) error {
	o := k.broker.options
	var obstacles []error
	whole := 0
	for _, peer := range o.others() {
		reports, err := k.broker.askVoter(ctx, peer, q)
		switch r := reports[q.Stream]; {
		case err != nil:
			obstacles = append(obstacles, err)
		case r.Stored < q.UpTo:
			obstacles = append(obstacles, fmt.Errorf("%s is behind", peer))
		case r.Damaged && takeTurns && peer < o.Addr:
			obstacles = append(obstacles, fmt.Errorf("%s is damaged too, and refills first", peer))
		case r.Damaged:
		case r.Serving && r.Checked >= q.UpTo:
			whole++
		default:
			obstacles = append(obstacles, fmt.Errorf("%s has not proven its replica yet", peer))
		}
	}
	if len(obstacles) == 0 && whole == 0 {
		return errors.New("both other replicas are damaged")
	}
	return errors.Join(obstacles...)
}

// insist repeats try until it succeeds or ctx ends, and in time says why it waits.
func (k *keeper) insist(ctx context.Context, why string, try func() error) error {
	for began := time.Now(); ; {
		err := try()
		if err == nil {
			return nil
		}
		if !await.Sleep(ctx, lookInterval) {
			return ctx.Err()
		}
		if time.Since(began) > quietWait {
			k.broker.warn(why, err)
		}
	}
}

func (k *keeper) lastResort() string {
	return "If their data is gone for good, restore a backup, or create " + k.voter.replica.acceptancePath() + " to go on with what is left"
}
