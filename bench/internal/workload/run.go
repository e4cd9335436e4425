package workload

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/troupe/troupe/bench/internal/provider"
	"github.com/troupe/troupe/bench/internal/report"
)

// Run measures plans, one after another. A server's failure is in the report.
// If ctx ends, the report holds the plans that were finished.
func Run(ctx context.Context, o Options, plans []*Plan) (r *report.Report, err error) {
	if err := o.resolve(); err != nil {
		return nil, err
	}
	contenders := make([][]contender, len(plans))
	for i, p := range plans {
		if contenders[i], err = o.contenders(p.Workload); err != nil {
			return nil, err
		}
	}
	model, err := provider.Start(o.ModelPort)
	if err != nil {
		return nil, err
	}
	defer model.Close()
	scratch, err := os.MkdirTemp(o.Dir, "troupe-bench-")
	if err != nil {
		return nil, fmt.Errorf("make the scratch folder: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	run := &run{Options: o, model: model}
	if run.scratch, err = filepath.Abs(scratch); err != nil {
		return nil, err
	}

	r = &report.Report{
		Format:  report.Format,
		Started: time.Now(),
		Machine: fmt.Sprintf("%s/%s, %d CPUs, %s", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version()),
	}
	for i, p := range plans {
		result := run.rounds(ctx, p, contenders[i])
		if ctx.Err() != nil {
			return r, context.Cause(ctx)
		}
		r.Results = append(r.Results, result)
	}
	return r, nil
}

// run is what the trials of one Run share.
type run struct {
	Options
	model   *provider.Provider
	scratch string
}

func (r *run) rounds(ctx context.Context, p *Plan, contenders []contender) report.Result {
	servers := make([]report.Server, len(contenders))
	tallies := make([]report.Tally, len(contenders))
	for round := range r.Rounds {
		var trials sync.WaitGroup
		for turn, rota := range newRotas(len(contenders)) {
			i := (round + turn) % len(contenders)
			t := &Trial{run: r, contender: contenders[i], plan: p, number: round + 1, tally: &tallies[i], rota: rota}
			t.quiet = p.interleaved && turn > 0
			trials.Go(func() {
				defer rota.prepared()
				if servers[i].Failure != "" || ctx.Err() != nil {
					return
				}
				if err := t.perform(ctx); err != nil {
					servers[i].Failure = fmt.Sprintf("round %d: %v", t.number, err)
				}
				servers[i].Version = t.version
			})
			if !p.interleaved {
				trials.Wait()
			}
		}
		trials.Wait()
	}
	for i := range servers {
		servers[i].Name = contenders[i].name
		if servers[i].Failure == "" {
			servers[i].Metrics, servers[i].Curves = tallies[i].Figures()
		}
	}
	return report.Result{Workload: p.Name, Settings: p.settings(r.Options), Servers: servers}
}
