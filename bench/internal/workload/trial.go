package workload

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/troupe/troupe/bench/internal/client"
	"github.com/troupe/troupe/bench/internal/provider"
	"github.com/troupe/troupe/bench/internal/report"
	"github.com/troupe/troupe/bench/internal/server"
)

// Trial is one round of one workload on one server.
type Trial struct {
	*run
	contender
	plan   *Plan
	number int
	tally  *report.Tally
	rota   rota
	// quiet is true if another trial, which runs at the same time, shows its progress.
	quiet bool

	dir, workspace string
	progress       *progress
	version        string
	spec           server.Spec
	process        *server.Process // nil for a URL or a cluster, and while stopped
	cluster        server.Cluster
	client         *client.Client // a new one with each start

	mu      sync.Mutex
	created []string // the sessions to delete from a URL's server
}

func (t *Trial) perform(ctx context.Context) (err error) {
	label := fmt.Sprintf("%s, round %d of %d, %s", t.plan.Name, t.number, t.Rounds, t.name)
	out := t.Progress
	if t.quiet {
		out = io.Discard
	}
	t.progress = startProgress(out, label)
	defer func() { t.progress.stop(err) }()
	if t.dir, err = os.MkdirTemp(t.scratch, "round-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(t.dir)) }()
	if t.bare {
		return t.plan.round(ctx, t)
	}

	t.workspace = filepath.Join(t.dir, "workspace")
	if err := makeWorkspace(t.workspace); err != nil {
		return err
	}
	t.spec = server.Spec{
		OpenCode:  t.openCode,
		Dir:       t.dir,
		Config:    provider.Config(t.model.Port),
		SyncDelay: t.SyncDelay,
	}
	if t.plan.interleaved {
		t.spec.Config["shell"] = benchShell
	}
	if t.level != "" {
		t.spec.Config["sandbox"] = map[string]any{"level": t.level}
	}
	if err := t.start(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.cleanUp(ctx)) }()
	info, err := t.client.Get(ctx, "/api/info")
	if err != nil {
		return err
	}
	t.version = info.Get("version").Str
	if t.urls == nil && t.openCode == "" {
		t.version = "" // Troupe reports the version of the API, not its own.
	}
	return t.plan.round(ctx, t)
}

func (t *Trial) start(ctx context.Context) (err error) {
	if t.urls != nil {
		t.client = client.New(t.urls, t.Password, t.model, t.Timeout)
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, t.Timeout)
	defer cancel()
	if t.nodes > 0 {
		return t.startCluster(ctx)
	}
	if t.process, err = server.Start(ctx, t.spec); err != nil {
		return err
	}
	t.connect(server.Cluster{t.process})
	return nil
}

// stop shuts the server down gracefully.
func (t *Trial) stop(ctx context.Context) error {
	t.client.Close()
	defer func() { t.process = nil }()
	return t.process.Stop(ctx)
}

// reopen stops the server and starts it again.
func (t *Trial) reopen(ctx context.Context) error {
	t.progress.begin("restarting", 1)
	if err := t.stop(ctx); err != nil {
		return err
	}
	return t.start(ctx)
}

// kill ends the server as a crash does.
func (t *Trial) kill() {
	t.process.Kill()
	t.client.Close()
	t.process = nil
}

// cleanUp kills the trial's server, or deletes its sessions from a --url. If the server
// has died by itself, cleanUp returns the end of its log.
func (t *Trial) cleanUp(ctx context.Context) error {
	if t.process != nil {
		defer t.kill()
		return t.process.Died()
	}
	defer t.client.Close()
	if t.cluster != nil {
		defer t.cluster.Kill()
		return t.cluster.Died()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), t.Timeout)
	defer cancel()
	return t.each(ctx, "deleting sessions", len(t.created), setupWorkers, func(ctx context.Context, i int) error {
		return t.client.Delete(ctx, t.created[i])
	})
}

// create makes a session that nobody follows.
func (t *Trial) create(ctx context.Context) (string, error) {
	if t.urls == nil {
		return t.client.Create(ctx, t.workspace)
	}
	// Always wait for the reply: without the id, the session could never be deleted.
	id, err := t.client.Create(context.WithoutCancel(ctx), t.workspace)
	if err == nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.created = append(t.created, id)
	}
	return id, err
}

// sessions makes n sessions whose events are checked.
func (t *Trial) sessions(ctx context.Context, n int) ([]*client.Session, error) {
	all := make([]*client.Session, n)
	return all, t.each(ctx, "creating sessions", n, setupWorkers, func(ctx context.Context, i int) error {
		id, err := t.create(ctx)
		if err == nil {
			all[i] = t.client.Follow(id)
		}
		return err
	})
}

// warmSessions share the turns of a warm-up.
const warmSessions = 16

// prepare connects subscribers, warms the server up, and makes n sessions. The
// warm-up gives a JIT compiler its hot paths, and any server its lazily loaded
// parts. It has sessions of its own, so it adds to no measured history.
func (t *Trial) prepare(ctx context.Context, subscribers, n int) ([]*client.Session, error) {
	if err := t.client.Subscribe(ctx, subscribers); err != nil {
		return nil, err
	}
	warm, err := t.sessions(ctx, min(warmSessions, t.WarmUp))
	if err != nil {
		return nil, err
	}
	each := (t.WarmUp + warmSessions - 1) / warmSessions
	if _, err := t.drive(ctx, load{phase: "warming up", sessions: warm, each: each, do: readTurn}); err != nil {
		return nil, err
	}
	return t.sessions(ctx, n)
}

// sinceStart is the time since the server's process was started.
func (t *Trial) sinceStart() time.Duration { return time.Since(t.process.Started) }
