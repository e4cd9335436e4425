package workload

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"syscall"
	"time"

	"github.com/troupe/troupe/bench/internal/report"
	"github.com/troupe/troupe/bench/internal/server"
)

const mebibyte = 1 << 20

// reading is the state of the counters at one moment.
type reading struct {
	harness time.Duration // this process's CPU time
	usage   server.Usage
	known   bool // whether usage could be read
	syncs   int64
}

func (t *Trial) probe() *server.Probe {
	if t.process == nil {
		return nil
	}
	return t.process.Probe
}

func (t *Trial) read() (r reading, err error) {
	var self syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &self); err != nil {
		return r, err
	}
	r.harness = time.Duration(self.Utime.Nano() + self.Stime.Nano())
	if t.process != nil {
		r.usage, r.known = t.process.Usage()
	} else if t.cluster != nil {
		r.usage, r.known = t.cluster.Usage()
	}
	if t.probe() != nil {
		r.syncs, err = t.probe().Syncs()
	}
	return r, err
}

// window is the measured part of a round.
type window struct {
	elapsed       time.Duration
	before, after reading
}

// watch runs work between two readings, and profiles it if asked to.
func (t *Trial) watch(work func() error) (w window, err error) {
	probe := t.probe()
	if t.cluster != nil {
		probe = t.cluster[0].Probe
	}
	if t.Profiles != "" && probe != nil {
		prefix := filepath.Join(t.Profiles, fmt.Sprintf("%s-%d", t.plan.Name, t.number))
		stop, startErr := probe.Profile(prefix)
		if startErr != nil {
			return w, startErr
		}
		defer func() { err = errors.Join(err, stop()) }()
	}
	if w.before, err = t.read(); err != nil {
		return w, err
	}
	start := time.Now()
	if err := work(); err != nil {
		return w, err
	}
	w.elapsed = time.Since(start)
	w.after, err = t.read()
	return w, err
}

// measure drives l, and records its rate, latency and costs for each unit.
func (t *Trial) measure(ctx context.Context, unit string, l load) error {
	var latencies *report.Latencies
	l.phase = "measuring"
	w, err := t.watch(func() (err error) {
		latencies, err = t.drive(ctx, l)
		return err
	})
	if err != nil {
		return err
	}
	units := float64(len(l.sessions) * l.each)
	t.tally.Add(unit+"s", "/s", report.Higher, units/w.elapsed.Seconds())
	t.tally.AddLatencies(unit, latencies)
	if w.after.known {
		t.tally.Add("server CPU per "+unit, "ms", report.Lower, millis(w.after.usage.CPU-w.before.usage.CPU)/units)
	}
	t.addPeak(w)
	if t.probe() != nil {
		t.tally.Add("syncs per "+unit, "", report.Lower, float64(w.after.syncs-w.before.syncs)/units)
	}
	t.tally.Add("harness CPU per "+unit, "ms", report.Neither, millis(w.after.harness-w.before.harness)/units)
	return nil
}

// addPeak records the most memory that the server has had since it started.
func (t *Trial) addPeak(w window) {
	if w.after.known {
		t.tally.Add("peak memory", "MiB", report.Lower, float64(w.after.usage.Peak)/mebibyte)
	}
}

func (t *Trial) addTime(name string, d time.Duration) {
	t.tally.Add(name, "ms", report.Lower, millis(d))
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
