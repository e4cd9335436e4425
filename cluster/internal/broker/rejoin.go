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
func (rp *repairer) rejoin(ctx context.Context, group, stream string) {
	streams := []string{stream}
	if group == metaGroup {
		streams = rp.awaitStreams(ctx)
	}
	g, waiting := errgroup.WithContext(ctx)
	for _, stream := range streams {
		g.Go(func() error { return rp.awaitOthers(waiting, rp.broker.newLog(stream), false) })
	}
	if err := g.Wait(); err != nil || ctx.Err() != nil {
		return
	}
	if err := rp.voter.replica.rejoin(group); err != nil {
		rp.broker.fail(fmt.Errorf("write the replica's receipt: %w", err))
	}
	rp.changed.Raise()
}

// awaitStreams returns the streams that either other voter has. In a new cluster
// there are none.
func (rp *repairer) awaitStreams(ctx context.Context) (streams []string) {
	seen := map[string]bool{}
	for _, peer := range rp.broker.options.others() {
		var reports map[string]report
		_ = rp.retryUntilDone(ctx, "this voter is empty, and joins only once it has heard from both others", func() (err error) {
			reports, err = rp.broker.askVoter(ctx, peer, reportRequest{})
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
func (rp *repairer) awaitOthers(ctx context.Context, l *Log, takeTurns bool) error {
	var barrier uint64
	why := "this replica of " + l.stream + " refills only once both other voters hold all of it. " + rp.lossAdvice()
	return rp.retryUntilDone(ctx, why, func() (err error) {
		if barrier == 0 {
			briefCtx, cancel := context.WithTimeout(ctx, healthTimeout)
			defer cancel()
			barrier, err = l.Barrier(briefCtx)
			if err != nil {
				return err
			}
		}
		return rp.checkOthers(ctx, reportRequest{Stream: l.stream, UpTo: barrier}, takeTurns)
	})
}

func (rp *repairer) checkOthers(ctx context.Context, q reportRequest, takeTurns bool) error {
	o := rp.broker.options
	var obstacles []error
	whole := 0
	for _, peer := range o.others() {
		reports, err := rp.broker.askVoter(ctx, peer, q)
		switch r := reports[q.Stream]; {
		case err != nil:
			obstacles = append(obstacles, err)
		case r.Stored < q.UpTo:
			obstacles = append(obstacles, fmt.Errorf("%s is behind", peer))
		case r.Damaged && takeTurns && peer < o.Addr:
			obstacles = append(obstacles, fmt.Errorf("%s is damaged too, and refills first", peer))
		case r.Damaged: // It will not become whole by waiting, so the other one must be.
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

// retryUntilDone repeats try until it succeeds or ctx ends, and in time says why it waits.
func (rp *repairer) retryUntilDone(ctx context.Context, why string, try func() error) error {
	began := time.Now()
	for {
		err := try()
		if err == nil {
			return nil
		}
		if !await.Sleep(ctx, checkInterval) {
			return ctx.Err()
		}
		if time.Since(began) > quietWait {
			rp.broker.warn(why, err)
		}
	}
}

func (rp *repairer) lossAdvice() string {
	return "If their data is gone for good, restore a backup, or create " + rp.voter.replica.acceptancePath() +
		" to go on with what is left"
}
