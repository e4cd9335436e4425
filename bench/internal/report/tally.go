package report

import (
	"slices"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// slowest is the longest latency that is recorded. Longer ones are capped to it.
const slowest = time.Hour

var curvePercentiles = []float64{0, 25, 50, 75, 90, 95, 98, 99, 99.5, 99.9}

// Latencies gathers samples, to three digits, from many goroutines.
type Latencies struct {
	mu        sync.Mutex
	histogram *hdrhistogram.Histogram // of microseconds
}

// NewLatencies returns a Latencies without samples.
func NewLatencies() *Latencies {
	return &Latencies{histogram: hdrhistogram.New(1, slowest.Microseconds(), 3)}
}

// Add records one sample.
func (l *Latencies) Add(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.histogram.RecordValue(min(max(d, 0), slowest).Microseconds()) // It is in range.
}

// Time records how long f takes.
func (l *Latencies) Time(f func() error) error {
	start := time.Now()
	err := f()
	l.Add(time.Since(start))
	return err
}

func (l *Latencies) millis(percentile float64) float64 {
	if percentile == 0 {
		return float64(l.histogram.Min()) / 1000
	}
	return float64(l.histogram.ValueAtPercentile(percentile)) / 1000
}

// Tally gathers one server's figures, round by round. Its zero value is ready.
type Tally struct {
	metrics []Metric
	pooled  map[string]*Latencies
	order   []string // of pooled
}

// Add records this round's value of a figure.
func (t *Tally) Add(name, unit string, better Better, value float64) {
	m := t.metric(name, unit, better)
	m.Rounds = append(m.Rounds, value)
	sorted := slices.Sorted(slices.Values(m.Rounds))
	m.Value = (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// AddLatencies records this round's samples, if there are any, as p50, p99 and max.
func (t *Tally) AddLatencies(name string, l *Latencies) {
	if l.histogram.TotalCount() == 0 {
		return
	}
	if t.pooled == nil {
		t.pooled = map[string]*Latencies{}
	}
	if t.pooled[name] == nil {
		t.pooled[name] = NewLatencies()
		t.order = append(t.order, name)
	}
	all := t.pooled[name]
	all.histogram.Merge(l.histogram)
	for _, p := range []struct {
		label      string
		percentile float64
	}{{"p50", 50}, {"p99", 99}, {"max", 100}} {
		m := t.metric(name+" "+p.label, "ms", Lower)
		m.Rounds = append(m.Rounds, l.millis(p.percentile))
		m.Value = all.millis(p.percentile)
	}
}

func (t *Tally) metric(name, unit string, better Better) *Metric {
	i := slices.IndexFunc(t.metrics, func(m Metric) bool { return m.Name == name })
	if i < 0 {
		i = len(t.metrics)
		t.metrics = append(t.metrics, Metric{Name: name, Unit: unit, Better: better})
	}
	return &t.metrics[i]
}

// Figures returns what has been gathered.
func (t *Tally) Figures() (metrics []Metric, curves []Curve) {
	for _, name := range t.order {
		all := t.pooled[name]
		curve := Curve{Name: name, Samples: all.histogram.TotalCount()}
		for _, p := range curvePercentiles {
			curve.Points = append(curve.Points, Point{p, all.millis(p)})
		}
		curves = append(curves, curve)
	}
	return t.metrics, curves
}
