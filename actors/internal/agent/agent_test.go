package agent

import (
	"context"
	"slices"
	"testing"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/secret"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/persistence"
)

// ownedAt is a transcript whose session is owned at an epoch.
type ownedAt struct {
	Transcript
	epoch uint64
}

func (o ownedAt) Check(owner store.Owner) error {
	if owner.Epoch < o.epoch {
		return persistence.ErrFenced
	}
	return nil
}

type countedSnapshots struct {
	workspace.Snapshots
	taken int
}

func (s *countedSnapshots) Take(context.Context, string) (string, error) {
	s.taken++
	return "id", nil
}

func (*countedSnapshots) Hold(string) (release func()) { return func() {} }

func TestOnlyTheOwnerTakesASnapshot(t *testing.T) {
	snapshots := &countedSnapshots{}
	r := runner{Ports: Ports{Workspace: workspace.Handle{Snapshots: snapshots}, Transcript: ownedAt{epoch: 2}}}
	r.Shared = &Shared{}
	for epoch, want := range []string{"", "", "id"} {
		r.Owner.Epoch = uint64(epoch)
		if got := (&call{runner: r}).takeSnapshot(t.Context(), "/root"); got != want {
			t.Errorf("at epoch %d: got the snapshot %q, want %q", epoch, got, want)
		}
	}
	if snapshots.taken != 1 {
		t.Errorf("%d snapshots were taken, want 1", snapshots.taken)
	}
}

// notingExecutor notes its name whenever it is used.
type notingExecutor struct {
	exec.Executor
	name string
	used *[]string
}

func (notingExecutor) Secrets() *secret.List { return secret.NewList() }

func (e notingExecutor) Held(context.Context, ...string) (map[string]exec.State, error) {
	*e.used = append(*e.used, e.name)
	return nil, nil
}

func TestPortsAreResolvedForEachSession(t *testing.T) {
	var used []string
	rt := New(Options{Resolve: func(info *session.Info) Ports {
		return Ports{Executor: notingExecutor{name: info.ID, used: &used}}
	}})
	want := []string{"ses_a", "ses_b"}
	for _, id := range want {
		if _, err := rt.Recover(t.Context(), Scope{State: &lifecycle.State{Info: session.Info{ID: id}}}, nil, nil); err != nil {
			t.Fatal(err)
		}
	}
	if !slices.Equal(used, want) {
		t.Errorf("the executors were %q, want %q", used, want)
	}
}
