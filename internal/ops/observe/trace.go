package observe

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
)

// flushTimeout is how long a host that stops waits for its collector.
const flushTimeout = 3 * time.Second

// Tracer is a [port.Observer] that exports a trace for each turn.
//
// It keeps nothing while a turn runs. The ids of the trace and of its root span are derived
// from the turn's id, so a turn that goes on after a crash, or on another node,
// is still one trace.
type Tracer struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
}

// TracesWanted reports whether the OTEL_ variables ask for traces. It returns an error if they
// ask in a way that cannot work.
func TracesWanted() (bool, error) {
	endpoint := exporterSetting("ENDPOINT")
	disabled := strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || os.Getenv("OTEL_TRACES_EXPORTER") == "none"
	if endpoint == "" || disabled {
		return false, nil
	}
	if exporterSetting("PROTOCOL") == "grpc" {
		return false, errors.New("traces are not sent over gRPC: " +
			"set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL to http/protobuf, and name the collector's HTTP port")
	}
	// Given a bad URL, the exporter would silently use its default collector.
	if !isHTTPURL(endpoint) {
		return false, errors.New("the OTLP endpoint must be a URL, such as http://collector:4318")
	}
	return true, nil
}

func isHTTPURL(address string) bool {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return false
	}
	return u.Scheme == "http" || u.Scheme == "https"
}

// exporterSetting returns an OTLP variable's value for traces, or else its value for all signals.
func exporterSetting(name string) string {
	return cmp.Or(
		strings.TrimSpace(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name)),
		strings.TrimSpace(os.Getenv("OTEL_EXPORTER_OTLP_"+name)))
}

// NewTracer returns the tracer that the OTEL_ variables describe. It takes over
// OpenTelemetry's global log.
func NewTracer(version string, log *zap.Logger) (*Tracer, error) {
	otel.SetLogger(logr.Discard()) // It quotes the headers that it cannot parse.
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("cannot export traces", zap.Error(err)) }))
	exporter, err := otlptracehttp.New(context.Background())
	if err != nil {
		return nil, fmt.Errorf("set up traces: %w", err)
	}
	hostname, _ := os.Hostname() // It is optional.
	defaults := resource.NewSchemaless(
		semconv.ServiceName("troupe"), semconv.ServiceVersion(version), semconv.HostName(hostname))
	// The environment must win over these defaults, and the provider would merge the other way round.
	// Merge fails only if two schemas conflict, and defaults has none.
	service, _ := resource.Merge(defaults, resource.Environment())
	return newTracer(sdk.WithBatcher(exporter), sdk.WithResource(service)), nil
}

func newTracer(options ...sdk.TracerProviderOption) *Tracer {
	provider := sdk.NewTracerProvider(append(options, sdk.WithIDGenerator(turnIDs{}))...)
	return &Tracer{provider: provider, tracer: provider.Tracer("troupe", trace.WithSchemaURL(semconv.SchemaURL))}
}

// Close sends the last spans, and waits up to flushTimeout for the collector to take them.
func (t *Tracer) Close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	if err := t.provider.Shutdown(ctx); err != nil {
		otel.Handle(err)
	}
}

// Prompted implements [port.Observer].
func (*Tracer) Prompted(time.Duration, error) {}

// Appended implements [port.Observer].
func (*Tracer) Appended([]session.Event, time.Duration, error) {}

// Turn implements [port.Observer].
func (t *Tracer) Turn(turn port.Turn) {
	_, span := t.root(turn.Work)
	span.SetAttributes(semconv.GenAIOperationNameInvokeAgent, attribute.String("troupe.execution.id", turn.Execution))
	if turn.Agent != "" {
		span.SetName("invoke_agent " + validText(turn.Agent))
		span.SetAttributes(semconv.GenAIAgentName(validText(turn.Agent)))
	}
	if turn.Parent != "" {
		span.SetAttributes(attribute.String("troupe.parent.id", turn.Parent))
	}
	end(span, turn.Work)
}

// Request implements [port.Observer].
func (t *Tracer) Request(r port.Request) {
	model := validText(r.Model.ID)
	span := t.child(r.Work, "chat "+model, trace.SpanKindClient,
		semconv.GenAIOperationNameChat,
		semconv.GenAIProviderNameKey.String(validText(r.Model.Provider)),
		semconv.GenAIRequestModel(model),
		semconv.GenAIRequestStreamKey.Bool(true))
	if !r.First.IsZero() {
		span.SetAttributes(semconv.GenAIResponseTimeToFirstChunkKey.Float64(r.First.Sub(r.Start).Seconds()))
	}
	if r.Outcome == session.Succeeded {
		// OpenTelemetry counts cached tokens as input, and reasoning tokens as output.
		u := r.Usage
		span.SetAttributes(
			semconv.GenAIResponseFinishReasons(string(r.Finish)),
			semconv.GenAIUsageInputTokensKey.Int64(u.Input+u.CacheRead+u.CacheWrite),
			semconv.GenAIUsageOutputTokensKey.Int64(u.Output+u.Reasoning),
			semconv.GenAIUsageCacheReadInputTokensKey.Int64(u.CacheRead),
			semconv.GenAIUsageCacheCreationInputTokensKey.Int64(u.CacheWrite),
			semconv.GenAIUsageReasoningOutputTokensKey.Int64(u.Reasoning),
			attribute.Float64("troupe.cost", u.Cost))
	}
	end(span, r.Work)
}

// Call implements [port.Observer].
func (t *Tracer) Call(c port.Call) {
	tool := validText(cmp.Or(c.Tool, other))
	span := t.child(c.Work, "execute_tool "+tool, trace.SpanKindInternal,
		semconv.GenAIOperationNameExecuteTool,
		semconv.GenAIToolName(tool),
		semconv.GenAIToolCallID(validText(c.ID)))
	end(span, c.Work)
}

// root starts the root span of the turn to which w belongs.
func (t *Tracer) root(w port.Work) (context.Context, trace.Span) {
	ctx := context.WithValue(context.Background(), turnIDs{}, sha256.Sum256([]byte(w.Session+" "+w.Execution)))
	return t.tracer.Start(ctx, "invoke_agent", trace.WithTimestamp(w.Start))
}

// child starts a span under a stand-in for the turn's root. The stand-in is never ended, so it is
// never sent. It has the real root's ids, so the sampler decides the same for both.
func (t *Tracer) child(w port.Work, name string, kind trace.SpanKind, attributes ...attribute.KeyValue) trace.Span {
	ctx, _ := t.root(w)
	_, span := t.tracer.Start(ctx, name,
		trace.WithTimestamp(w.Start), trace.WithSpanKind(kind), trace.WithAttributes(attributes...))
	return span
}

func end(span trace.Span, w port.Work) {
	span.SetAttributes(semconv.GenAIConversationID(w.Session), attribute.String("troupe.outcome", string(w.Outcome)))
	if w.Outcome == session.Failed {
		span.SetAttributes(semconv.ErrorTypeKey.String(validText(w.Failure)))
		span.SetStatus(codes.Error, "")
	}
	span.End(trace.WithTimestamp(w.End))
}

// turnIDs generates a root span's ids from a digest of its turn. It is also the context key
// under which that digest is stored.
type turnIDs struct{}

func (turnIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	digest := ctx.Value(turnIDs{}).([sha256.Size]byte)
	return trace.TraceID(digest[:16]), trace.SpanID(digest[16:24])
}

func (turnIDs) NewSpanID(context.Context, trace.TraceID) (id trace.SpanID) {
	_, _ = rand.Read(id[:]) // It never fails.
	return id
}
