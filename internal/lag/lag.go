// Package lag tells when the process has more work than its cores can do.
//
// A count of running turns cannot tell that, since a turn that waits for a model
// costs nothing. What grows under overload is the time that a ready socket waits
// to be served, in the kernel's queue and then in the scheduler's. A [Probe]
// measures just that, by sending itself a byte.
//
// A [Gate] guarantees that a burst passes: it closes only on a lag that has lasted.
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

// Measure returns how long a byte took to reach a goroutine that waited for it.
func (p *Probe) Measure(ctx context.Context) time.Duration {
	sent := time.Now()
	if _, err := p.in.Write([]byte{0}); err == nil {
		select {
		case <-p.arrived:
		case <-ctx.Done():
		}
	}
	return time.Since(sent)
}

// Close returns once the probe's goroutine has ended.
func (p *Probe) Close() {
	p.in.Close()
	for range p.arrived {
	}
	p.out.Close()
}
