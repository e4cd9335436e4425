package bench

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/troupe/troupe/bench/internal/report"
)

// outputs are the files that the report is written to, in addition to stdout.
type outputs struct{ json, html string }

func (o *outputs) register(flags *pflag.FlagSet) {
	flags.StringVar(&o.json, "json", "", "write the results to this `file` as JSON")
	flags.StringVar(&o.html, "html", "", "write the results to this `file` as a page with charts")
}

// check finds a mistyped folder before a long run instead of after it.
func (o *outputs) check() error {
	for _, path := range []string{o.json, o.html} {
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return fmt.Errorf("cannot write %s: %w", path, err)
		}
	}
	return nil
}

func (o *outputs) write(stdout io.Writer, r *report.Report) error {
	return errors.Join(save(o.json, r.WriteJSON), save(o.html, r.WriteHTML), r.WriteTable(stdout))
}

func save(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	return os.WriteFile(path, content.Bytes(), 0o644)
}
