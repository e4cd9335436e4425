// Package lag tells when the process has more work than its cores can do.
//
// A count of running turns cannot tell that, since a turn that waits for a model
// costs nothing. What grows under overload is the time that a ready socket waits
// to be served, in the kernel's queue and then in the scheduler's. A [Probe]
// measures just that, by sending itself a byte.
//
// A [Gate] guarantees that a burst only waits: it refuses work when its queue is full.
// A [Timer] guarantees that a pause of the whole process does not count toward a timeout.
package lag

import (
	"context"
	"os"
	"time"
)

// Probe measures the lag.
type Probe struct {
	in, out *os.File
	arrived chan struct{}
}

// NewProbe returns a probe, which the caller must close.
func NewProbe() (*Probe, error) {
	out, in, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p := &Probe{in: in, out: out, arrived: make(chan struct{}, 1)}
	go func() {
		defer close(p.arrived)
		b := make([]byte, 1)
		for {
			if _, err := out.Read(b); err != nil {
				return
			}
			p.arrived <- struct{}{}
		}
	}()
	return p, nil
}

// Measure sends a byte, and tells g how long it took to reach a goroutine that
// waited for it. While the byte is overdue, g is told so at intervals. Otherwise the
// worst lag would be the last to be reported.
func (p *Probe) Measure(ctx context.Context, g *Gate) {
	sent := time.Now()
	if _, err := p.in.Write([]byte{0}); err != nil {
		return
	}
	tick := time.NewTicker(g.Limit)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			g.Observe(time.Now(), max(time.Since(sent), g.Limit+1))
		case <-p.arrived:
			g.Observe(time.Now(), time.Since(sent))
			return
		case <-ctx.Done():
			return
		}
	}
}

// Close returns once the probe's goroutine has ended.
func (p *Probe) Close() {
	p.in.Close()
	for range p.arrived {
	}
	p.out.Close()
}
