// Package workload holds the benchmarks, one to a file, and what runs them.
//
// Every server gets the same calls in the same amounts. Each round of each server
// is a Trial with a fresh process, data folder and workspace, and the servers
// take turns to go first. The first error in a Trial discards that server's figures.
package workload

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// Workload is one benchmark.
type Workload struct {
	Name, Short string

	// ownsServer is true if the workload restarts the server or reads its folder, and so cannot use --url.
	ownsServer bool
	// Clustered is true if the workload always starts a cluster.
	Clustered bool
	// troupeOnly says why OpenCode cannot run it.
	troupeOnly string
	// local is set if the workload needs no server, and names the things that it compares.
	local []string
	// interleaved is true if Troupe runs once for each level of the sandbox, beside a bare fork.
	// A round's trials then run at once, and take their samples in turn.
	interleaved bool
	// define declares the flags, and returns what runs one round.
	define func(Flags) round
}

// A round runs a workload once. The server has been started, but no subscriber is connected.
type round func(context.Context, *Trial) error

// Comparison returns the workloads that make the comparison with OpenCode.
func Comparison() []Workload { return []Workload{turns, admit, interrupt, streams, long, restart} }

// All returns every workload.
func All() []Workload {
	return append(Comparison(), stored, wake, recovery, journal, disk, edit, checkout, shell, overload, flood,
		failover, freeze, handover)
}

// Plan is a workload with its sizes, which are set through Flags.
type Plan struct {
	Workload
	Flags *pflag.FlagSet
	round round
}

// Plan returns w at its default sizes.
func (w Workload) Plan() *Plan {
	set := pflag.NewFlagSet(w.Name, pflag.ContinueOnError)
	return &Plan{w, set, w.define(Flags{set})}
}

func (p *Plan) settings(o Options) string {
	var words []string
	p.Flags.VisitAll(func(f *pflag.Flag) { words = append(words, "--"+f.Name+"="+f.Value.String()) })
	for _, name := range []string{"GOGC", "GOMEMLIMIT", "GOMAXPROCS"} {
		if value := os.Getenv(name); value != "" {
			words = append(words, name+"="+value) // The server inherits it.
		}
	}
	if o.SyncDelay > 0 {
		words = append(words, "--sync-delay="+o.SyncDelay.String())
	}
	return strings.Join(append(words, "--warm-up="+strconv.Itoa(o.WarmUp), "--rounds="+strconv.Itoa(o.Rounds)), " ")
}

// Flags declares flags that refuse a value outside their range.
type Flags struct{ Set *pflag.FlagSet }

// Int declares a count.
func (f Flags) Int(name string, value, low, high int, usage string) *int {
	f.Set.Var(&bounded[int]{&value, low, high, strconv.Atoi, "int"}, name, usage)
	return &value
}

// Duration declares a time.
func (f Flags) Duration(name string, value, low, high time.Duration, usage string) *time.Duration {
	f.Set.Var(&bounded[time.Duration]{&value, low, high, time.ParseDuration, "duration"}, name, usage)
	return &value
}

type bounded[T int | time.Duration] struct {
	value     *T
	low, high T
	parse     func(string) (T, error)
	kind      string
}

func (b *bounded[T]) String() string { return fmt.Sprint(*b.value) }
func (b *bounded[T]) Type() string   { return b.kind }

func (b *bounded[T]) Set(text string) error {
	v, err := b.parse(text)
	if err != nil || v < b.low || v > b.high {
		return fmt.Errorf("it must be from %v to %v", b.low, b.high)
	}
	*b.value = v
	return nil
}
