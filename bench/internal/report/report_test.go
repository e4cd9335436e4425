package report

import (
	"math"
	"strings"
	"testing"
	"time"
)

func TestTallyTakesMediansAndPoolsLatencies(t *testing.T) {
	var tally Tally
	for _, round := range []struct {
		rate    float64
		samples int
		each    time.Duration
	}{{900, 97, time.Millisecond}, {1, 2, time.Second}, {20, 1, 2 * slowest}} {
		tally.Add("turns", "/s", Higher, round.rate)
		l := NewLatencies()
		for range round.samples {
			l.Add(round.each)
		}
		tally.AddLatencies("turn", l)
	}
	want := map[string]float64{"turns": 20, "turn p50": 1, "turn p99": 1000, "turn max": float64(slowest.Milliseconds())}
	metrics, curves := tally.Figures()
	if len(metrics) != len(want) || curves[0].Samples != 100 {
		t.Fatalf("got %+v and %+v", metrics, curves)
	}
	for _, m := range metrics {
		if math.Abs(m.Value/want[m.Name]-1) > 0.002 || len(m.Rounds) != 3 {
			t.Errorf("got %+v, want %v", m, want[m.Name])
		}
	}
}

func result(settings string, rate, cpu float64) *Report {
	return &Report{Results: []Result{{Workload: "turns", Settings: settings, Servers: []Server{{Name: "troupe", Metrics: []Metric{
		{Name: "turns", Unit: "/s", Better: Higher, Value: rate},
		{Name: "CPU", Unit: "ms", Better: Lower, Value: cpu},
	}}}}}}
}

func TestCompareSaysWhichWayBWent(t *testing.T) {
	both, err := Compare(result("--turns=1", 100, 1), result("--turns=2", 250, 4))
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := both.WriteTable(&out); err != nil {
		t.Fatal(err)
	}
	got := strings.Join(strings.Fields(out.String()), " ")
	want := "turns on troupe NOT ALIKE. A: --turns=1; B: --turns=2 B A B vs A turns 250 /s 100 /s 2.50× better CPU 4 ms 1 ms 4× worse"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if _, err := Compare(result("", 1, 1), &Report{}); err == nil {
		t.Error("reports with nothing in common were compared")
	}
}

func TestTextStaysText(t *testing.T) {
	const text = "\"><script>x</script>\x1b[2J"
	r := &Report{Machine: text, Results: []Result{{Workload: text, Settings: text, Servers: []Server{
		{Name: text, Failure: text},
		{
			Name: text, Version: text, Metrics: []Metric{{Name: text, Unit: text, Better: text, Rounds: []float64{0}}},
			Curves: []Curve{{Name: text, Points: []Point{{0, 0}, {100, 5}}}, {Name: "empty"}},
		},
	}}}}
	var page, table strings.Builder
	if err := r.WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	for part, want := range map[string]bool{"&lt;script&gt;": true, "<polyline": true, "<rect": true, "<script": false, "NaN": false} {
		if strings.Contains(page.String(), part) != want {
			t.Errorf("the page has %q: %v, want %v", part, !want, want)
		}
	}
	if err := r.WriteTable(&table); err != nil || strings.Contains(table.String(), "\x1b") {
		t.Errorf("got %q, %v", table.String(), err)
	}
}
