package workload

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"syscall"
	"time"

	"github.com/troupe/troupe/bench/internal/client"
	"github.com/troupe/troupe/bench/internal/report"
)

var (
	failover = failoverOn("failover", "kill -9", syscall.SIGKILL)
	freeze   = failoverOn("freeze", "SIGSTOP", syscall.SIGSTOP)
	handover = failoverOn("handover", "SIGTERM", syscall.SIGTERM)
)

func failoverOn(name, cause string, signal syscall.Signal) Workload {
	return Workload{
		Name:       name,
		Short:      "The time until a node's turns go on elsewhere in a cluster, after " + cause,
		Clustered:  true,
		troupeOnly: "OpenCode has no cluster",
		define: func(f Flags) round {
			sessions := f.Int("sessions", 64, 1, maxSessions, "sessions that stream when the node is lost")
			return func(ctx context.Context, t *Trial) error { return t.loseNode(ctx, *sessions, signal) }
		},
	}
}

// loseNode starts streams, signals the node that runs the first one, and measures how
// long that node's turns take to go on elsewhere.
func (t *Trial) loseNode(ctx context.Context, sessions int, signal syscall.Signal) error {
	all, err := t.prepare(ctx, 1, sessions)
	if err != nil {
		return err
	}
	s, err := t.stream(ctx, all, time.Minute)
	if err != nil {
		return err
	}
	address, stranded, err := t.turnsOnFirstNode(ctx, s)
	if err != nil {
		return err
	}
	t.client.Close()
	lost := t.cluster.Remove(address)
	defer lost.Kill()
	t.connect(t.cluster)

	began := time.Now()
	lost.Signal(signal)
	moved := report.NewLatencies()
	// Nothing is sent to a stranded session, since that would wake it.
	if err := t.each(ctx, "failing over", len(stranded), 1, func(ctx context.Context, i int) error {
		script := stranded[i].Script
		err := t.client.Poll(ctx, "a turn to ask the model again", func() (bool, error) {
			return len(script.Asked()) > 1, nil
		})
		if err == nil {
			moved.Add(script.Asked()[1].Sub(began))
		}
		return err
	}); err != nil {
		return err
	}
	t.tally.AddLatencies("until a turn goes on", moved)
	t.tally.Add("turns moved", "", report.Neither, float64(len(stranded)))

	close(s.released)
	if err := t.awaitIdle(ctx); err != nil {
		return err
	}
	asked := 0
	for _, turn := range s.turns {
		asked += len(turn.Script.Asked())
		t.model.Remove(turn.Script)
	}
	if want := len(s.turns) + len(stranded); asked != want {
		return fmt.Errorf("the model was asked %d times, not %d: a healthy node's turn was repeated", asked, want)
	}
	return t.checkSucceeded(ctx, s)
}

// turnsOnFirstNode returns the first session's owner, and the turns that run there.
func (t *Trial) turnsOnFirstNode(
	ctx context.Context, s *streaming,
) (address string, turns []*client.Turn, err error) {
	for i, session := range s.sessions {
		status, err := t.client.Get(ctx, "/api/troupe/session/"+session.ID)
		if err != nil {
			return "", nil, err
		}
		if node := status.Get("data.node").Str; i == 0 || node == address {
			address = node
			turns = append(turns, s.turns[i])
		}
	}
	return address, turns, nil
}

// awaitIdle waits until no session is busy. It ignores the 503s of an election after a lost node.
func (t *Trial) awaitIdle(ctx context.Context) error {
	return t.client.Poll(ctx, "the recovered turns to end", func() (bool, error) {
		active, err := t.client.Get(ctx, "/api/session/active")
		refused, ok := errors.AsType[*client.StatusError](err)
		if ok && refused.Status == http.StatusServiceUnavailable {
			return false, nil
		}
		return len(active.Get("data").Map()) == 0, err
	})
}
