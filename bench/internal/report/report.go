// Package report holds a benchmark's results, and shows them as a table, as JSON
// and as a page.
//
// Names and failures may hold a server's or a file's text. They stay text in a
// terminal and in a browser.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"
)

// Format is the version of the JSON.
const Format = 1

// maxFile bounds a report that is read back.
const maxFile = 32 << 20

// Report is one run of the tool.
type Report struct {
	Format  int       `json:"format"`
	Started time.Time `json:"started"`
	Machine string    `json:"machine"`
	Results []Result  `json:"results"`
}

// Result is one workload. Ratios compare its first server with each of the others.
type Result struct {
	Workload string `json:"workload"`
	// Settings are the workload's flags, as on a command line.
	Settings string   `json:"settings"`
	Servers  []Server `json:"servers"`
}

// Server is how one server did. One that failed has no figures.
type Server struct {
	Name    string   `json:"name"`
	Version string   `json:"version,omitempty"`
	Failure string   `json:"failure,omitempty"`
	Metrics []Metric `json:"metrics,omitempty"`
	Curves  []Curve  `json:"latencies,omitempty"`
}

// Better says which way a figure should go.
type Better string

// The directions. A figure that only describes the run has Neither.
const (
	Higher  Better = "higher"
	Lower   Better = "lower"
	Neither Better = ""
)

// Metric is one figure.
type Metric struct {
	Name   string `json:"name"`
	Unit   string `json:"unit,omitempty"`
	Better Better `json:"better,omitempty"`
	// Value is the median of Rounds or, for a latency, taken over all their samples.
	Value  float64   `json:"value"`
	Rounds []float64 `json:"rounds"`
}

// Curve is the distribution of one latency over all rounds.
type Curve struct {
	Name    string  `json:"name"`
	Samples int64   `json:"samples"`
	Points  []Point `json:"points"`
}

// Point is the latency at one percentile.
type Point struct {
	Percentile float64 `json:"percentile"`
	Millis     float64 `json:"ms"`
}

// Failures counts the servers that failed a workload.
func (r *Report) Failures() (n int) {
	for _, result := range r.Results {
		for _, s := range result.Servers {
			if s.Failure != "" {
				n++
			}
		}
	}
	return n
}

// WriteJSON writes what Read reads.
func (r *Report) WriteJSON(w io.Writer) error {
	out := json.NewEncoder(w)
	out.SetIndent("", "  ")
	return out.Encode(r)
}

// Read loads a report's JSON.
func Read(path string) (*Report, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var r Report
	if err := json.NewDecoder(io.LimitReader(f, maxFile)).Decode(&r); err != nil {
		return nil, fmt.Errorf("%s is not a benchmark's JSON of at most %d MiB: %w", path, maxFile>>20, err)
	}
	if r.Format != Format {
		return nil, fmt.Errorf("%s has format %d, and this release reads format %d", path, r.Format, Format)
	}
	return &r, nil
}
