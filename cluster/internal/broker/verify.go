package broker

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/base/await"
)

// maxVoterLag is how long Verify waits for a voter to answer and to catch up.
const maxVoterLag = 15 * time.Second

// Verify has every voter scrub its replica now, and describes each one that is not
// found whole. Of an existing NATS cluster it can check nothing.
func (l *Log) Verify(ctx context.Context) (faults []string, err error) {
	briefCtx, cancel := context.WithTimeout(ctx, maxVoterLag)
	defer cancel()
	barrier, err := l.Barrier(briefCtx)
	if err != nil {
		return nil, err
	}
	peers := slices.Sorted(slices.Values(l.broker.options.Peers))
	faults = make([]string, len(peers))
	var asking sync.WaitGroup
	for i, peer := range peers {
		asking.Go(func() {
			if problem := l.awaitScrub(ctx, peer, barrier); problem != "" {
				faults[i] = fmt.Sprintf("The replica of %s on %s %s.", l.name, peer, problem)
			}
		})
	}
	asking.Wait()
	return slices.DeleteFunc(faults, func(fault string) bool { return fault == "" }), ctx.Err()
}

// awaitScrub returns what is wrong with a voter's replica up to a barrier, or "".
func (l *Log) awaitScrub(ctx context.Context, voter string, barrier uint64) string {
	current := time.Now()
	for {
		reports, err := l.broker.askVoter(ctx, voter, reportRequest{Stream: l.stream, UpTo: barrier})
		switch r := reports[l.stream]; {
		case r.Damaged:
			return r.Problem + ". It refills by itself from the other voters"
		case r.Checked >= barrier && r.Problem != "":
			return r.Problem + ". No other voter is known to have them"
		case r.Checked >= barrier:
			return ""
		case r.Stored >= barrier:
			current = time.Now() // A scrub takes as long as the log is.
		case time.Since(current) < maxVoterLag:
		case err != nil:
			return "was not compared, since that voter does not answer"
		default:
			return "was not compared, since it is behind"
		}
		if !await.Sleep(ctx, checkInterval) {
			return ""
		}
	}
}
