package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"
)

//go:embed page.html
var pageText string

// The charts' sizes, in the units of their viewBox.
const (
	barLength  = 210.0
	barPitch   = 22
	plotLeft   = 58.0
	plotWidth  = 246.0
	plotTop    = 8.0
	plotHeight = 130.0
	// colors is how many the page's style sheet has.
	colors = 4
	// leastMillis keeps a logarithmic axis finite.
	leastMillis = 0.001
)

type section struct {
	Result
	Cells [][]string
	Bars  []barChart
	Plots []plot
}

type barChart struct {
	Name   string
	Better Better
	Height int
	Bars   []bar
}

type bar struct {
	Color, Y int
	Length   float64
	Label    string
	Rounds   []float64 // where each round's value lies
}

type plot struct {
	Name   string
	Lines  []line
	Across []tick
	Up     []tick
}

type line struct {
	Color  int
	Points string
}

type tick struct {
	At    float64
	Label string
}

// WriteHTML writes a page that needs no script and no other file.
func (r *Report) WriteHTML(w io.Writer) error {
	// Parsing here and not at start-up keeps the cost from every other command.
	page, err := template.New("page").Funcs(template.FuncMap{"color": color}).Parse(pageText)
	if err != nil {
		return err
	}
	var sections []section
	for _, result := range r.Results {
		sections = append(sections, section{result, result.cells(), result.barCharts(), result.plots()})
	}
	return page.Execute(w, map[string]any{"Report": r, "Sections": sections})
}

func color(server int) int { return server % colors }

// barCharts draws each figure that is better when higher or lower. Latencies get
// plots instead.
func (r Result) barCharts() (charts []barChart) {
	latencies := r.curveNames()
	for _, row := range r.rows() {
		chart := barChart{Name: row.Name}
		longest := math.SmallestNonzeroFloat64
		for _, m := range row.metrics {
			if m != nil {
				chart.Better = m.Better
				longest = max(longest, slices.Max(append([]float64{m.Value}, m.Rounds...)))
			}
		}
		// A latency's rows have its name and one more word, such as "turn p50".
		stem := row.Name[:max(0, strings.LastIndex(row.Name, " "))]
		if chart.Better == Neither || slices.Contains(latencies, stem) {
			continue
		}
		scale := func(v float64) float64 { return math.Round(max(v, 0) / longest * barLength) }
		for i, m := range row.metrics {
			if m == nil {
				continue
			}
			b := bar{Color: color(i), Y: chart.Height, Length: max(1, scale(m.Value)), Label: m.text()}
			for _, v := range m.Rounds {
				b.Rounds = append(b.Rounds, scale(v))
			}
			chart.Bars = append(chart.Bars, b)
			chart.Height += barPitch
		}
		charts = append(charts, chart)
	}
	return charts
}

func (r Result) curveNames() (names []string) {
	for _, s := range r.Servers {
		for _, c := range s.Curves {
			if !slices.Contains(names, c.Name) {
				names = append(names, c.Name)
			}
		}
	}
	return names
}

func (r Result) plots() (plots []plot) {
	for _, name := range r.curveNames() {
		curves := make([][]Point, len(r.Servers))
		for i, s := range r.Servers {
			if at := slices.IndexFunc(s.Curves, func(c Curve) bool { return c.Name == name }); at >= 0 {
				curves[i] = s.Curves[at].Points
			}
		}
		plots = append(plots, newPlot(name, curves))
	}
	return plots
}

// newPlot plots latency against percentile. Both axes are logarithmic, so p90, p99 and
// p99.9 are evenly spaced.
func newPlot(name string, curves [][]Point) plot {
	power := func(p Point) float64 { return math.Log10(max(p.Millis, leastMillis)) }
	low, high := math.Inf(1), math.Inf(-1)
	for _, p := range slices.Concat(curves...) {
		low = min(low, math.Floor(power(p)))
		high = max(high, math.Floor(power(p))+1)
	}
	const nines = 3
	x := func(percentile float64) float64 {
		return math.Round(plotLeft - math.Log10(1-min(percentile, 99.9)/100)/nines*plotWidth)
	}
	y := func(power float64) float64 { return math.Round(plotTop + (high-power)/(high-low)*plotHeight) }

	p := plot{Name: name}
	for _, percentile := range []float64{50, 90, 99, 99.9} {
		p.Across = append(p.Across, tick{x(percentile), fmt.Sprint("p", percentile)})
	}
	for power := low; power <= high; power++ {
		p.Up = append(p.Up, tick{y(power), fmt.Sprintf("%g ms", math.Pow10(int(power)))})
	}
	for i, curve := range curves {
		var points strings.Builder
		for _, point := range curve {
			fmt.Fprintf(&points, "%g,%g ", x(point.Percentile), y(power(point)))
		}
		p.Lines = append(p.Lines, line{color(i), points.String()})
	}
	return p
}
