package tests

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestMetricsCountTheWork(t *testing.T) {
	site := newSite(t)
	site.UseSingleNode("each node counts its own work")
	site.Config["agents"] = rig.Object{"title": rig.Object{"disabled": true}}
	site.Config["providers"].(rig.Object)["test"].(rig.Object)["models"] = rig.Object{"scripted": rig.Object{"cost": rig.Object{"input": 1, "output": 2}}}
	site.AskFor("shell")
	site.Model.Expect(scripted.Run(scripted.Use("read", rig.Object{"path": "add.sh"}), scripted.Use("invented", rig.Object{})),
		scripted.Say("Read."), rig.Refuse("No."), rig.Shell("true"))
	site.Serve()
	s := site.NewSession()
	for _, state := range []string{"idle", "idle", "waiting"} {
		s.Prompt("Go.")
		s.Await(state)
	}
	s.Call(http.StatusBadRequest, "POST", "/prompt", rig.Object{"text": "Go.", "files": []rig.Object{{"uri": "file:///no/such/file"}}})

	const model = `model="scripted",provider="test"`
	samples := site.Metrics()
	for name, want := range map[string]float64{
		`turns_total{outcome="succeeded"}`: 1, `turns_total{outcome="failed"}`: 1, `turn_seconds_count`: 2,
		`prompts_total{result="admitted"}`: 3, `prompts_total{result="refused"}`: 1, `admission_seconds_count`: 3,
		`model_requests_total{model="scripted",outcome="succeeded",provider="test"}`: 3,
		`model_requests_total{model="scripted",outcome="failed",provider="test"}`:    1,
		`model_request_seconds_count{` + model + `}`:                                 3,
		`tool_calls_total{outcome="succeeded",tool="read"}`:                          1,
		`tool_calls_total{outcome="failed",tool="other"}`:                            1,
		`sessions_resident`: 1, `sessions_active{state="waiting"}`: 1, `sessions_asking`: 1, `ready`: 1,
		`events_total`: float64(len(s.Journal())),
	} {
		rig.Equal(t, name, samples["troupe_"+name], want)
	}
	for _, name := range []string{`append_seconds_sum`, `cost_dollars_total{` + model + `}`, `tokens_total{kind="output",` + model + `}`} {
		rig.Equal(t, name+" has grown", samples["troupe_"+name] > 0, true)
	}
	for name := range samples {
		if !strings.HasPrefix(name, "troupe_") || strings.Contains(name, "ses_") {
			t.Errorf("a series is called %s", name)
		}
	}
}

func TestTheOperatorsRoutesNeedThePassword(t *testing.T) {
	site := newSite(t)
	host := site.Serve("--access-log")
	for path, content := range map[string]string{"/metrics": "troupe_build_info", "/debug/pprof/goroutine?debug=1": "goroutine profile"} {
		response, err := http.Get(host.URL + path)
		rig.Must(t, err)
		rig.Must(t, response.Body.Close())
		rig.Equal(t, path, response.StatusCode, http.StatusUnauthorized)
		rig.Contains(t, site.Text(path), content)
	}
	site.Call(http.StatusNotFound, "GET", "/debug/pprof/cmdline", nil)
	site.NewSession().Journal() // A stream needs the log's writer to flush.
	host.Stop()
	rig.Contains(t, host.Stderr(), `"method":"GET","path":"/metrics","status":401`, `"path":"/debug/pprof/goroutine","status":200`)
}

func spansIn(t *testing.T, sink *rig.Sink) (spans []*otlp.Span) {
	t.Helper()
	for _, post := range sink.Posts() {
		var request collector.ExportTraceServiceRequest
		rig.Must(t, proto.Unmarshal(post.Body, &request))
		for _, resource := range request.GetResourceSpans() {
			for _, scope := range resource.GetScopeSpans() {
				spans = append(spans, scope.GetSpans()...)
			}
		}
	}
	return spans
}

func TestATurnIsOneTraceAcrossARestart(t *testing.T) {
	site, sink := newSite(t), rig.NewSink(t)
	site.Config["agents"] = rig.Object{"title": rig.Object{"disabled": true}}
	site.Env["OTEL_EXPORTER_OTLP_ENDPOINT"], site.Env["OTEL_BSP_SCHEDULE_DELAY"] = sink.URL, "20"
	site.AskFor("shell")
	site.Model.Expect(rig.Shell("echo private"), rig.Refuse("private"))
	host := site.Serve()
	s := site.NewSession()
	s.Prompt("A private prompt.")
	request := s.Await("waiting").Get("requests.0.id").Str
	rig.Until(t, "the first span is sent", func() bool { return len(spansIn(t, sink)) > 0 })
	host.Stop()
	site.Serve()
	s.Call(http.StatusNoContent, "POST", "/permission/"+request+"/reply", rig.Object{"decision": "once"})
	rig.Until(t, "all spans are sent", func() bool { return len(spansIn(t, sink)) >= 4 })

	spans := spansIn(t, sink)
	root := spans[slices.IndexFunc(spans, func(span *otlp.Span) bool { return len(span.GetParentSpanId()) == 0 })]
	var history []string
	for _, span := range spans {
		attributes := map[string]string{}
		for _, a := range span.GetAttributes() {
			attributes[a.GetKey()] = a.GetValue().GetStringValue()
			if a.GetValue().GetIntValue() > 0 {
				attributes[a.GetKey()] = "some"
			}
		}
		history = append(history, fmt.Sprintf("%s: %s,%s,%s,%s,%v", span.GetName(), attributes["gen_ai.operation.name"], attributes["gen_ai.provider.name"],
			attributes["gen_ai.tool.name"], attributes["gen_ai.usage.input_tokens"], attributes["error.type"] != ""))
		rig.Equal(t, "the conversation", attributes["gen_ai.conversation.id"], s.ID)
		rig.Equal(t, "the trace", string(span.GetTraceId()), string(root.GetTraceId()))
		rig.Equal(t, "it is beneath the root", span == root || slices.Equal(span.GetParentSpanId(), root.GetSpanId()), true)
		rig.Equal(t, "it holds text", strings.Contains(span.String(), "private"), false)
	}
	slices.Sort(history)
	rig.Equal(t, "the spans", strings.Join(history, " | "), "chat scripted: chat,test,,,true | chat scripted: chat,test,,some,false | "+
		"execute_tool shell: execute_tool,,shell,,false | invoke_agent: invoke_agent,,,,true")
}
