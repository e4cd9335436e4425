package observe

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
)

func scrape(m *Metrics, v port.Vitals, err error) string {
	answer := httptest.NewRecorder()
	m.Handler(func(context.Context) (port.Vitals, error) { return v, err }).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/", nil))
	return answer.Body.String()
}

func TestNamesAndFiguresFromOutsideAreBounded(t *testing.T) {
	m := NewMetrics("test")
	for i := range maxLabels + 2 {
		name := fmt.Sprint("\xff", i)
		m.Call(port.Call{Tool: name})
		m.Request(port.Request{Model: session.ModelRef{Provider: "p", ID: name}, Usage: session.Usage{Input: -1, Cost: -1}})
	}
	text := scrape(m, port.Vitals{}, nil)
	for _, name := range []string{"\ntroupe_tool_calls_total{", "\ntroupe_model_requests_total{"} {
		if n := strings.Count(text, name); n != maxLabels+1 {
			t.Errorf("%s has %d series", name, n)
		}
	}
	if !strings.Contains(text, `troupe_tool_calls_total{outcome="",tool="other"} 2`) {
		t.Error("the calls beyond the limit are not counted")
	}
}

func TestWhatCannotBeReadIsLeftOut(t *testing.T) {
	status := &port.Status{Nodes: []port.NodeStatus{{State: port.Up}, {State: port.Silent}, {State: port.Silent}}, Logs: make([]port.LogStatus, 7)}
	text := scrape(NewMetrics("test"), port.Vitals{FreeBytes: -1, Cluster: status}, errors.New("no index"))
	for part, want := range map[string]bool{
		"troupe_cluster_quorum 0": true, `troupe_cluster_nodes{state="silent"} 2`: true, "troupe_cluster_logs_degraded 7": true,
		"troupe_sessions_active": false, "troupe_disk_free_bytes": false,
	} {
		if strings.Contains(text, part) != want {
			t.Errorf("%s is there: %v", part, !want)
		}
	}
}

func TestASamplerKeepsOrDropsWholeTurns(t *testing.T) {
	const turns = 40
	recorder := tracetest.NewSpanRecorder()
	tracer := newTracer(sdk.WithSpanProcessor(recorder), sdk.WithSampler(sdk.ParentBased(sdk.TraceIDRatioBased(.5))))
	for i := range turns {
		work := port.Work{Session: "ses_a", Execution: fmt.Sprint(i)}
		tracer.Request(port.Request{Work: work})
		tracer.Call(port.Call{Work: work})
		tracer.Turn(port.Turn{Work: work})
	}
	spans := map[trace.TraceID]int{}
	for _, span := range recorder.Ended() {
		spans[span.SpanContext().TraceID()]++
	}
	if len(spans) == 0 || len(spans) == turns || len(recorder.Ended()) != 3*len(spans) {
		t.Errorf("the traces have these numbers of spans: %v", spans)
	}
}

func TestTracesAreOffUnlessACollectorIsNamed(t *testing.T) {
	const named = "OTEL_EXPORTER_OTLP_ENDPOINT=http://collector.invalid "
	for env, want := range map[string]string{
		"":    "false false",
		named: "true false",
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=https://collector.invalid/v1/traces": "true false",
		"OTEL_EXPORTER_OTLP_ENDPOINT=collector.invalid:4318":                     "false true",
		named + "OTEL_SDK_DISABLED=true":                                         "false false",
		named + "OTEL_TRACES_EXPORTER=none":                                      "false false",
		named + "OTEL_EXPORTER_OTLP_PROTOCOL=grpc":                               "false true",
	} {
		t.Run(env, func(t *testing.T) {
			for _, entry := range os.Environ() {
				if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "OTEL_") {
					t.Setenv(name, "")
				}
			}
			for entry := range strings.FieldsSeq(env) {
				name, value, _ := strings.Cut(entry, "=")
				t.Setenv(name, value)
			}
			if wanted, err := TracesWanted(); fmt.Sprint(wanted, err != nil) != want {
				t.Errorf("got %v, %v", wanted, err)
			}
		})
	}
}
