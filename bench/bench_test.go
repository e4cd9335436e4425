package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/bench/internal/report"
	"github.com/troupe/troupe/bench/internal/workload"
	"github.com/troupe/troupe/internal/server"
)

// TestMain lets the harness run this binary as its server.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "bench" {
		os.Exit(m.Run())
	}
	if _, err := execute(context.Background(), os.Args[2:]...); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func newServeCommand(fs vfs.FS) *cobra.Command {
	o := server.Options{FS: fs, Host: actors.Options{Logger: zap.NewNop()}, Hostname: server.Loopback, Password: server.EnvPassword(os.Getenv)}
	cmd := &cobra.Command{Use: "serve", RunE: func(cmd *cobra.Command, _ []string) error {
		ctx, release := signal.NotifyContext(cmd.Context(), syscall.SIGTERM)
		defer release()
		s, err := server.Start(o)
		if err != nil {
			return err
		}
		fmt.Println("server listening on", s.URL)
		<-ctx.Done()
		return s.Close(cmd.Context())
	}}
	cmd.Flags().IntVar(&o.Port, "port", 0, "")
	cmd.Flags().StringVar(&o.Host.ConfigFile, "config", "", "")
	cmd.Flags().StringVar(&o.Host.DataDir, "data", "", "")
	return cmd
}

func execute(ctx context.Context, args ...string) (stdout string, err error) {
	var out bytes.Buffer
	cmd := NewCommand(newServeCommand)
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetArgs(args)
	cmd.SetOut(&out)
	cmd.SetErr(io.Discard)
	err = cmd.ExecuteContext(ctx)
	return out.String(), err
}

// measure runs a workload for one round, and checks that it leaves no file behind.
func measure(t *testing.T, line string, more ...string) (path string, s report.Server) {
	t.Helper()
	path, scratch := filepath.Join(t.TempDir(), "run.json"), t.TempDir()
	args := append(strings.Fields(line+" --rounds 1 --warm-up 1"), "--json", path, "--dir", scratch)
	if out, err := execute(t.Context(), append(args, more...)...); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	wantEmpty(t, scratch)
	r, err := report.Read(path)
	if err != nil {
		t.Fatal(err)
	}
	return path, r.Results[0].Servers[0]
}

func wantEmpty(t *testing.T, dir string) {
	t.Helper()
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func figure(t *testing.T, s report.Server, name string) float64 {
	t.Helper()
	for _, m := range s.Metrics {
		if m.Name == name {
			return m.Value
		}
	}
	t.Fatalf("no %q in %+v", name, s.Metrics)
	return 0
}

func TestEveryWorkloadRunsOnTroupe(t *testing.T) {
	cases := map[string]struct{ sizes, figure string }{
		"turns":     {"--sessions 3 --turns 2 --subscribers 3 --rate 1000", "syncs per turn"},
		"admit":     {"--clients 2 --prompts 3", "admissions"},
		"interrupt": {"--sessions 2 --interrupts 3", "interrupt to idle p99"},
		"streams":   {"--sessions 3 --hold 1ms --pace 1ms", "until all stream"},
		"shell":     {"--sessions 2 --commands 2", "later command p99"},
		"long":      {"--history 3 --turns 1", "turn p50"},
		"restart":   {"--sessions 1 --turns 1 --kills 2", "start to first answer max"},
		"stored":    {"--sessions 3 --idle 0s", "first prompt"},
		"wake":      {"--sessions 1 --events 20", "waking turn p50"},
		"recover":   {"--sessions 3", "most model requests in 1 s"},
		"journal":   {"--writers 2 --appends 3", "appends per sync"},
		"disk":      {"--sessions 2 --turns 1 --settle 0s", "disk per byte of content"},
		"edit":      {"--files 3 --sessions 2 --turns 1 --snapshots", "turns"},
		"checkout":  {"--files 3 --workspaces 1 --turns 1", "managed turn in a backup"},
		"flood":     {"--tasks 2 --samples 1 --length 1ms --concurrency 1", "flooded task p50"},
		"overload":  {"--sample 2 --sessions 4 --interrupts 1", "completed"},
	}
	for _, w := range workload.All() {
		if w.Clustered {
			continue // The tests of the built binary have the nodes for it.
		}
		t.Run(w.Name, func(t *testing.T) {
			t.Parallel()
			c, ok := cases[w.Name]
			if !ok {
				t.Fatal("the workload has no test")
			}
			if _, s := measure(t, w.Name+" "+c.sizes); figure(t, s, c.figure) <= 0 {
				t.Errorf("%s is not above zero: %+v", c.figure, s.Metrics)
			}
		})
	}
}

func TestSyncDelayProfilesAndCompare(t *testing.T) {
	t.Parallel()
	profiles, page := t.TempDir(), filepath.Join(t.TempDir(), "page.html")
	path, s := measure(t, "admit --clients 1 --prompts 2 --sync-delay 20ms", "--profiles", profiles)
	if got := figure(t, s, "admission p50"); got < 20 {
		t.Errorf("an admission took %v ms, less than its sync", got)
	}
	out, err := execute(t.Context(), "compare", path, path, "--html", page)
	if err != nil || !strings.Contains(out, "admit on troupe") || !strings.Contains(out, "same") {
		t.Errorf("compare: %v\n%s", err, out)
	}
	for _, file := range []string{page, filepath.Join(profiles, "admit-1.cpu.pprof"), filepath.Join(profiles, "admit-1.heap.pprof")} {
		if content, err := os.ReadFile(file); len(content) == 0 {
			t.Errorf("%s is empty: %v", file, err)
		}
	}
}

func TestBadArgumentsAreNamed(t *testing.T) {
	t.Setenv("TROUPE_PASSWORD", "secret")
	t.Chdir(t.TempDir())
	if err := errors.Join(os.WriteFile("other.json", []byte(`{"format":2}`), 0o600),
		os.WriteFile("dies", []byte("#!/bin/sh\necho out of luck >&2\nexit 3\n"), 0o700)); err != nil {
		t.Fatal(err)
	}
	url := newStandIn(t, nil).URL
	for line, want := range map[string]string{
		"turns --sessions 0":                  "from 1 to 25000",
		"all --turns.sessions 25001":          "from 1 to 25000",
		"turns --against ./absent":            "--against",
		"turns --json absent/run.json":        "cannot write absent/run.json",
		"turns --url ftp" + url[len("http"):]: "must be on loopback",
		"turns --sync-delay 5ms --url " + url: "--sync-delay",
		"restart --url " + url:                "stops and starts",
		"turns --nodes 2":                     "at least 3",
		"restart --nodes 3":                   "about a single node",
		"failover --url " + url + "," + url:   "stops and starts",
		"recover --against ./dies":            "resumes no turn",
		"journal --against ./dies":            "runs no server",
		"compare other.json other.json":       "has format 2",
		"compare dies dies":                   "is not a benchmark's JSON",
		"long --history 0 --turns 1 --warm-up 0 --rounds 1 --against ./dies": "out of luck",
	} {
		if out, err := execute(t.Context(), strings.Fields(line)...); err == nil || !strings.Contains(out+err.Error(), want) {
			t.Errorf("%s: got %v, want %q\n%s", line, err, want, out)
		}
	}
}
