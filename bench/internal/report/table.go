package report

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/troupe/troupe/internal/base/term"
)

// maxLine leaves room for a failure that quotes a server's log.
const maxLine = 4096

// row is one figure across a result's servers.
type row struct {
	Name    string
	metrics []*Metric // by server; nil where it has none
}

func (r Result) rows() []row {
	var rows []row
	for i, s := range r.Servers {
		for _, m := range s.Metrics {
			at := slices.IndexFunc(rows, func(r row) bool { return r.Name == m.Name })
			if at < 0 {
				at = len(rows)
				rows = append(rows, row{m.Name, make([]*Metric, len(r.Servers))})
			}
			rows[at].metrics[i] = &m
		}
	}
	return rows
}

// cells returns the result as a table, with its heading first.
func (r Result) cells() [][]string {
	heading := []string{""}
	for _, s := range r.Servers {
		heading = append(heading, strings.TrimSpace(s.Name+" "+s.Version))
	}
	for i := 1; i < len(r.Servers); i++ {
		heading = append(heading, r.Servers[0].Name+" vs "+r.Servers[i].Name)
	}
	table := [][]string{heading}
	for _, row := range r.rows() {
		line := []string{row.Name}
		for _, m := range row.metrics {
			line = append(line, m.text())
		}
		for _, m := range row.metrics[1:] {
			line = append(line, ratio(row.metrics[0], m))
		}
		table = append(table, line)
	}
	return table
}

func (m *Metric) text() string {
	if m == nil {
		return "-"
	}
	return strings.TrimSpace(number(m.Value) + " " + m.Unit)
}

// ratio says how much better a is than b.
func ratio(a, b *Metric) string {
	if a == nil || b == nil || a.Better == Neither || a.Value <= 0 || b.Value <= 0 {
		return ""
	}
	times := a.Value / b.Value
	if a.Better == Lower {
		times = 1 / times
	}
	if math.Abs(times-1) < 0.005 {
		return "same"
	}
	if times < 1 {
		return number(1/times) + "× worse"
	}
	return number(times) + "× better"
}

// number shows about three digits, and never an exponent.
func number(v float64) string {
	decimals := 0
	for limit := 100.0; math.Abs(v) < limit && decimals < 3 && v != math.Trunc(v); limit /= 10 {
		decimals++
	}
	return strconv.FormatFloat(v, 'f', decimals, 64)
}

// WriteTable writes the report for a terminal.
func (r *Report) WriteTable(w io.Writer) error {
	var out bytes.Buffer
	fmt.Fprintln(&out, oneLine(r.Machine))
	for _, result := range r.Results {
		fmt.Fprintf(&out, "\n%s %s\n", oneLine(result.Workload), oneLine(result.Settings))
		columns := tabwriter.NewWriter(&out, 0, 0, 3, ' ', 0)
		for _, line := range result.cells() {
			for i, cell := range line {
				line[i] = oneLine(cell)
			}
			fmt.Fprintln(columns, "  "+strings.Join(line, "\t"))
		}
		_ = columns.Flush() // A buffer takes everything.
		for _, s := range result.Servers {
			if s.Failure != "" {
				fmt.Fprintf(&out, "  %s FAILED: %s\n", oneLine(s.Name), oneLine(s.Failure))
			}
		}
	}
	_, err := out.WriteTo(w)
	return err
}

func oneLine(text string) string { return term.Line(text, maxLine) }
