package bench

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/troupe/troupe/bench/internal/workload"
)

const defaultModelPort = 4097

func modelPortFlag(flags *pflag.FlagSet) *int {
	return workload.Flags{Set: flags}.Int("model-port", defaultModelPort, 1, math.MaxUint16,
		"the scripted model's port, for servers loaded with --url")
}

// runFlags are what all workloads share.
type runFlags struct {
	outputs
	options                          workload.Options
	rounds, warmUp, modelPort, nodes *int
	timeout, delay                   *time.Duration
}

func newRunFlags(cmd *cobra.Command) *runFlags {
	set := cmd.Flags()
	f := &runFlags{}
	bounded := workload.Flags{Set: set}
	f.register(set)
	set.StringVar(&f.options.Against, "against", "", "also run OpenCode, from the binary at this `path`")
	set.StringArrayVar(&f.options.URLs, "url", nil, "load the server at this loopback `URL` instead of starting Troupe; "+
		"separate a cluster's nodes with commas, and repeat the flag to compare servers")
	set.StringVar(&f.options.Dir, "dir", "",
		"the `folder` for scratch data, on the disk to measure (default: the temporary folder)")
	set.StringVar(&f.options.Profiles, "profiles", "", "save Troupe's CPU and heap profiles in this `folder`")
	f.modelPort = modelPortFlag(set)
	f.rounds = bounded.Int("rounds", 3, 1, 100, "rounds for each server")
	f.nodes = bounded.Int("nodes", 1, 1, 16, "run Troupe as a cluster of this many nodes, if 3 or more")
	f.warmUp = bounded.Int("warm-up", 128, 0, 100_000, "turns before anything is measured")
	f.timeout = bounded.Duration("timeout", 2*time.Minute, time.Millisecond, time.Hour,
		"the longest wait for a reply or an event")
	f.delay = bounded.Duration("sync-delay", 0, 0, time.Second,
		"time added to each of Troupe's syncs, as on a cloud disk")
	return f
}

// run runs the plans. If it is stopped halfway, it still reports those that have finished.
func (f *runFlags) run(cmd *cobra.Command, plans []*workload.Plan) error {
	o := f.options
	o.Rounds = *f.rounds
	o.WarmUp = *f.warmUp
	o.Timeout = *f.timeout
	o.SyncDelay = *f.delay
	o.Nodes = *f.nodes
	o.Progress = cmd.ErrOrStderr()
	if len(o.URLs) > 0 {
		o.ModelPort = *f.modelPort
		o.Password = cmp.Or(os.Getenv("TROUPE_PASSWORD"), os.Getenv("OPENCODE_PASSWORD"))
	}
	if err := f.check(); err != nil {
		return err
	}
	r, err := workload.Run(cmd.Context(), o, plans)
	if r == nil || len(r.Results) == 0 {
		return err
	}
	if n := r.Failures(); n > 0 && err == nil {
		err = fmt.Errorf("the benchmark failed: the report marks %d FAILED", n)
	}
	return errors.Join(err, f.write(cmd.OutOrStdout(), r))
}

func newWorkloadCommand(w workload.Workload) *cobra.Command {
	cmd := &cobra.Command{Use: w.Name, Short: w.Short, Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions}
	plan := w.Plan()
	flags := newRunFlags(cmd)
	cmd.Flags().AddFlagSet(plan.Flags)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return flags.run(cmd, []*workload.Plan{plan}) }
	return cmd
}

func newAllCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "all",
		Short:             "Run the workloads of the comparison with OpenCode",
		Example:           "  troupe bench all --turns.sessions 128 --streams.sessions 1000",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var (
		plans []*workload.Plan
		names []string
	)
	for _, w := range workload.Comparison() {
		plan := w.Plan()
		plan.Flags.VisitAll(func(f *pflag.Flag) { cmd.Flags().Var(f.Value, w.Name+"."+f.Name, f.Usage) })
		plans = append(plans, plan)
		names = append(names, w.Name)
	}
	cmd.Long = "Run these workloads into one report: " + strings.Join(names, ", ") + "."
	flags := newRunFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return flags.run(cmd, plans) }
	return cmd
}
