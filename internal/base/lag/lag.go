// Package lag tells when the process has more work than its cores can do.
//
// A count of running turns cannot tell that, since a turn that waits for a model
// costs nothing. What grows under overload is the time that a ready socket waits
// to be served, in the kernel's queue and then in the scheduler's. A [Probe]
// measures just that, by sending itself a byte.
//
// A [Gate] guarantees that a burst only waits: it refuses work when its queue is full.
// A [Timer] guarantees that a pause of the whole process is not held against others.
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
	p := &Probe{in, out, make(chan struct{}, 1)}
	go func() {
		defer close(p.arrived)
		for b := make([]byte, 1); ; p.arrived <- struct{}{} {
			if _, err := out.Read(b); err != nil {
				return
			}
		}
	}()
	return p, nil
}

// Measure sends a byte, and tells g how long it took to reach a goroutine that
// waited for it. Once it is late, g hears so without waiting for it: the worse
// the lag, the later it would be known.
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
