package workload

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/troupe/troupe/bench/internal/client"
	"github.com/troupe/troupe/bench/internal/report"
	"github.com/troupe/troupe/internal/base/connlimit"
)

const (
	// setupWorkers is how many calls run at once where they are not measured.
	setupWorkers = 64
	// maxSessions bounds the sessions that are busy at once.
	maxSessions = 25_000
	maxRate     = 1_000_000
)

// load has each session do something a number of times, one after the other.
type load struct {
	phase    string
	sessions []*client.Session
	each     int
	// rate is the total per second. At 0 a session goes on as soon as it can.
	rate int
	do   func(context.Context, *client.Session) error
}

// errSkipped, returned by load.do, leaves a call out of the latencies without failing the run.
var errSkipped = errors.New("skipped")

func rateFlag(f Flags, what string) *int {
	return f.Int("rate", 0, 0, maxRate, what+" a second in all; 0 is a closed loop")
}

// drive runs l. At a fixed rate, a call's latency counts from when it was due, not from
// when it was sent. Otherwise a slow server would hide the delay of the calls behind it.
func (t *Trial) drive(ctx context.Context, l load) (*report.Latencies, error) {
	n := len(l.sessions)
	latencies := report.NewLatencies()
	start := time.Now()
	t.progress.begin(l.phase, n*l.each)
	return latencies, parallel(ctx, n, n, func(ctx context.Context, i int) error {
		for k := range l.each {
			due := time.Now()
			if l.rate > 0 {
				due = start.Add(time.Duration(float64(k*n+i) / float64(l.rate) * float64(time.Second)))
			}
			if err := pause(ctx, time.Until(due)); err != nil {
				return err
			}
			if err := l.do(ctx, l.sessions[i]); err == nil {
				latencies.Add(time.Since(due))
			} else if !errors.Is(err, errSkipped) {
				return err
			}
			t.progress.step()
		}
		return nil
	})
}

// each calls parallel, and shows its progress under the name phase.
func (t *Trial) each(ctx context.Context, phase string, n, workers int, do func(context.Context, int) error) error {
	t.progress.begin(phase, n)
	return parallel(ctx, n, workers, func(ctx context.Context, i int) error {
		defer t.progress.step()
		return do(ctx, i)
	})
}

// parallel calls do for 0 to n-1. The first error stops the rest.
func parallel(ctx context.Context, n, workers int, do func(context.Context, int) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var (
		next atomic.Int64
		wg   sync.WaitGroup
	)
	for range min(n, workers) {
		wg.Go(func() {
			for ctx.Err() == nil {
				i := int(next.Add(1)) - 1
				if i >= n {
					return
				}
				if err := do(ctx, i); err != nil {
					fail(err)
				}
			}
		})
	}
	wg.Wait()
	return context.Cause(ctx)
}

func pause(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// checkSockets refuses a load that would run this process out of files, or the
// machine out of ports for connections to one address.
func checkSockets(files, ports int) error {
	const spare = 256
	var limit syscall.Rlimit
	err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	if err == nil && uint64(files+spare) > limit.Cur {
		return fmt.Errorf("this load needs %d open files, and the limit is %d: raise it with ulimit -n",
			files+spare, limit.Cur)
	}
	if most := connlimit.Own().Models; ports > most {
		return fmt.Errorf("this load needs %d connections, and a host's limit on open files allows %d: "+
			"raise it with ulimit -n", ports, most)
	}
	var low, high int
	text, _ := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range") // Only Linux has it.
	if _, err := fmt.Sscan(string(text), &low, &high); err == nil && ports+spare > high-low {
		return fmt.Errorf("this load needs %d local ports, and there are %d: widen net.ipv4.ip_local_port_range",
			ports+spare, high-low)
	}
	return nil
}
