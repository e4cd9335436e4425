package workload

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/internal/base/term"
)

const (
	terminalInterval = 250 * time.Millisecond
	logInterval      = 5 * time.Second
	clearLine        = "\r\x1b[K"
)

// progress shows how far a trial is: in place on a terminal, else a line at a time.
type progress struct {
	out     io.Writer
	prefix  string
	started time.Time
	phase   atomic.Pointer[phase]
	stopped chan struct{}
	printer sync.WaitGroup
}

type phase struct {
	name  string
	total int
	done  atomic.Int64
}

func startProgress(out io.Writer, label string) *progress {
	p := &progress{out: out, prefix: label, started: time.Now(), stopped: make(chan struct{})}
	interval := logInterval
	end := "\n"
	if term.Is(out) {
		p.prefix = clearLine + label
		interval = terminalInterval
		end = ""
	}
	p.begin("starting", 1)
	p.printer.Go(func() {
		tick := time.Tick(interval)
		for {
			select {
			case <-tick:
				now := p.phase.Load()
				fmt.Fprintf(out, "%s: %s, %d of %d%s", p.prefix, now.name, now.done.Load(), now.total, end)
			case <-p.stopped:
				return
			}
		}
	})
	return p
}

func (p *progress) begin(name string, total int) { p.phase.Store(&phase{name: name, total: total}) }

func (p *progress) step() { p.phase.Load().done.Add(1) }

func (p *progress) stop(err error) {
	close(p.stopped)
	p.printer.Wait()
	outcome := "done"
	if err != nil {
		outcome = "stopped while " + p.phase.Load().name
	}
	fmt.Fprintf(p.out, "%s: %s after %.1f s\n", p.prefix, outcome, time.Since(p.started).Seconds())
}
