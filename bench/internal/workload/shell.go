package workload

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/troupe/troupe/bench/internal/client"
	"github.com/troupe/troupe/bench/internal/provider"
	"github.com/troupe/troupe/bench/internal/report"
)

const (
	benchShell = "/bin/sh"
	// The output is not in the command's own text, which proves that the command ran.
	shellCommand = "echo ran-$((6*7))"
	shellOutput  = "ran-42"
	// warmCommands start what all sessions share, such as the keeper.
	warmCommands = 8
)

var shell = Workload{
	Name:        "shell",
	Short:       "What a command costs at each level of the sandbox, beside a bare fork and exec",
	ownsServer:  true,
	interleaved: true,
	define: func(f Flags) round {
		sessions := f.Int("sessions", 50, 1, 1000, "sessions, one after the other")
		later := f.Int("commands", 10, 1, 1000, "commands in each session after its first")
		return func(ctx context.Context, t *Trial) error {
			all, err := t.prepareShells(ctx, *sessions)
			if err != nil {
				return err
			}
			t.rota.ready()
			first, rest := report.NewLatencies(), report.NewLatencies()
			t.progress.begin("measuring", len(all)*(1+*later))
			for _, s := range all {
				if err := t.sampleCommands(ctx, s, 1, first); err != nil {
					return err
				}
				if err := t.sampleCommands(ctx, s, *later, rest); err != nil {
					return err
				}
			}
			t.tally.AddLatencies("first command", first)
			t.tally.AddLatencies("later command", rest)
			return nil
		}
	},
}

// prepareShells warms the server up, and makes n sessions. They are nil for the bare fork.
func (t *Trial) prepareShells(ctx context.Context, n int) (all []*client.Session, err error) {
	all = make([]*client.Session, n+1)
	if !t.bare {
		if all, err = t.prepare(ctx, 1, n+1); err != nil {
			return nil, err
		}
	}
	for range min(warmCommands, t.WarmUp) {
		if _, err := timeCommand(ctx, all[n]); err != nil {
			return nil, err
		}
	}
	return all[:n], nil
}

func (t *Trial) sampleCommands(ctx context.Context, s *client.Session, n int, into *report.Latencies) error {
	for range n {
		pass := t.rota.await()
		took, err := timeCommand(ctx, s)
		pass()
		if err != nil {
			return err
		}
		into.Add(took)
		t.progress.step()
	}
	return nil
}

// timeCommand returns the time from the model's call to its next request, which has the result.
// Without a session it starts the shell itself.
func timeCommand(ctx context.Context, s *client.Session) (time.Duration, error) {
	if s == nil {
		start := time.Now()
		out, err := exec.CommandContext(ctx, benchShell, "-c", shellCommand).CombinedOutput()
		if err == nil && !strings.Contains(string(out), shellOutput) {
			err = fmt.Errorf("the command printed %.100q", out)
		}
		return time.Since(start), err
	}
	call := provider.Call{Tool: "shell", Arguments: fmt.Sprintf(`{"command":%q}`, shellCommand), Want: shellOutput}
	script := &provider.Script{Calls: []provider.Call{call}, Deltas: answer[:1]}
	if err := s.Run(ctx, script); err != nil {
		return 0, err
	}
	asked := script.Asked()
	return asked[1].Sub(asked[0]), nil
}
