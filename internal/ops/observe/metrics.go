package observe

import (
	"errors"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
)

const (
	prefix = "troupe_"
	// maxScrapes is how many are served at once. One more gets 503.
	maxScrapes = 8
)

// The histograms' buckets, in seconds. The quick ones are for the host's own steps, and the slow
// ones for turns, model calls and tool calls.
var (
	quick = []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10}
	slow  = []float64{.01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600}
)

// Metrics is a [port.Observer] that counts.
type Metrics struct {
	registry *prometheus.Registry
	prefixed prometheus.Registerer

	models labels[session.ModelRef]
	tools  labels[string]

	prompts        *prometheus.CounterVec
	turns          *prometheus.CounterVec
	holds          *prometheus.CounterVec
	modelCalls     *prometheus.CounterVec
	tokens         *prometheus.CounterVec
	cost           *prometheus.CounterVec
	toolCalls      *prometheus.CounterVec
	events         prometheus.Counter
	appendFailures prometheus.Counter

	modelCallTime  *prometheus.HistogramVec
	firstTokenTime *prometheus.HistogramVec
	toolCallTime   *prometheus.HistogramVec
	admissionTime  prometheus.Observer
	appendTime     prometheus.Observer
	turnTime       prometheus.Observer
}

// NewMetrics returns metrics with every count at zero.
func NewMetrics(version string) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	m.prefixed = prometheus.WrapRegistererWithPrefix(prefix, m.registry)
	build := prometheus.NewGauge(prometheus.GaugeOpts{
		Name:        "build_info",
		Help:        "The release, as a label.",
		ConstLabels: prometheus.Labels{"version": version},
	})
	build.Set(1)
	m.prefixed.MustRegister(build, collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	m.prompts = m.Counter("prompts_total",
		"Prompts that clients have sent.", "result", "admitted", "limited", "unavailable", "refused")
	m.turns = m.Counter("turns_total", "Turns that have ended.", "outcome",
		string(session.Succeeded), string(session.Failed), string(session.Interrupted))
	m.holds = m.Counter("holds_total",
		"Times that a session was held for a person.", "state", string(session.Unknown), string(session.Quarantined))
	m.events = m.counter("events_total", "Events that were journaled.").WithLabelValues()
	m.appendFailures = m.counter("append_failures_total",
		"Appends that were refused, or are in doubt.").WithLabelValues()
	m.modelCalls = m.counter("model_requests_total",
		"Attempts to get a reply from a model.", "provider", "model", "outcome")
	m.tokens = m.counter("tokens_total",
		"Tokens of models' replies. None is of two kinds.", "provider", "model", "kind")
	m.cost = m.counter("cost_dollars_total", "The cost of models' replies, in US dollars.", "provider", "model")
	m.toolCalls = m.counter("tool_calls_total", "Tool calls that have a result.", "tool", "outcome")

	m.admissionTime = m.histogram("admission_seconds",
		"From a prompt's arrival until it is on disk.", quick).WithLabelValues()
	m.appendTime = m.histogram("append_seconds", "An append to the journal, with its sync.", quick).WithLabelValues()
	m.turnTime = m.histogram("turn_seconds", "A turn, with all its waits.", slow).WithLabelValues()
	m.modelCallTime = m.histogram("model_request_seconds",
		"From a request to the end of a model's reply.", slow, "provider", "model")
	m.firstTokenTime = m.histogram("model_first_token_seconds",
		"From a request to a model's first text.", slow, "provider", "model")
	m.toolCallTime = m.histogram("tool_call_seconds", "A tool call, without any wait for a person.", slow, "tool")
	return m
}

// Counter adds a counter with one label, whose values are shown from the start.
func (m *Metrics) Counter(name, help, label string, values ...string) *prometheus.CounterVec {
	c := m.counter(name, help, label)
	for _, value := range values {
		c.WithLabelValues(value)
	}
	return c
}

func (m *Metrics) counter(name, help string, labels ...string) *prometheus.CounterVec {
	c := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	m.prefixed.MustRegister(c)
	return c
}

func (m *Metrics) histogram(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	h := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	m.prefixed.MustRegister(h)
	return h
}

// Handler serves the metrics, with a host's vitals at that moment. Call it once.
func (m *Metrics) Handler(read ReadVitals) http.Handler {
	m.registry.MustRegister(read)
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})
}

// Prompted implements [port.Observer].
func (m *Metrics) Prompted(took time.Duration, refusal error) {
	result := "refused"
	switch {
	case refusal == nil:
		result = "admitted"
		m.admissionTime.Observe(took.Seconds())
	case errors.Is(refusal, session.ErrLimit):
		result = "limited"
	case errors.Is(refusal, session.ErrUnavailable):
		result = "unavailable"
	}
	m.prompts.WithLabelValues(result).Inc()
}

// Appended implements [port.Observer].
func (m *Metrics) Appended(events []session.Event, took time.Duration, err error) {
	if err != nil {
		m.appendFailures.Inc()
		return
	}
	m.appendTime.Observe(took.Seconds())
	m.events.Add(float64(len(events)))
	for _, e := range events {
		if held, ok := e.Data.(session.Held); ok {
			m.holds.WithLabelValues(string(held.State)).Inc()
		}
	}
}

// Turn implements [port.Observer].
func (m *Metrics) Turn(t port.Turn) {
	// The start may be by another node's clock, and so after the end.
	m.turnTime.Observe(max(t.End.Sub(t.Start), 0).Seconds())
	m.turns.WithLabelValues(string(t.Outcome)).Inc()
}

// Request implements [port.Observer].
func (m *Metrics) Request(r port.Request) {
	provider, model := other, other
	r.Model.Variant = "" // The variants of a model share its series.
	ownSeries := m.models.admit(r.Model)
	if ownSeries {
		provider = validText(r.Model.Provider)
		model = validText(r.Model.ID)
	}
	if !r.First.IsZero() {
		m.firstTokenTime.WithLabelValues(provider, model).Observe(r.First.Sub(r.Start).Seconds())
	}
	if r.Outcome == session.Succeeded {
		m.modelCallTime.WithLabelValues(provider, model).Observe(r.End.Sub(r.Start).Seconds())
	}
	// These figures come from a provider, and a counter panics if it is given a negative one.
	u := r.Usage
	tokens := map[string]int64{
		"input":       u.Input,
		"output":      u.Output,
		"reasoning":   u.Reasoning,
		"cache_read":  u.CacheRead,
		"cache_write": u.CacheWrite,
	}
	for kind, n := range tokens {
		if n > 0 {
			m.tokens.WithLabelValues(provider, model, kind).Add(float64(n))
		}
	}
	m.cost.WithLabelValues(provider, model).Add(max(u.Cost, 0))
	m.modelCalls.WithLabelValues(provider, model, string(r.Outcome)).Inc()
}

// Call implements [port.Observer].
func (m *Metrics) Call(c port.Call) {
	tool := other
	if c.Tool != "" {
		ownSeries := m.tools.admit(c.Tool)
		if ownSeries {
			tool = validText(c.Tool)
		}
	}
	m.toolCallTime.WithLabelValues(tool).Observe(c.End.Sub(c.Start).Seconds())
	m.toolCalls.WithLabelValues(tool, string(c.Outcome)).Inc()
}
