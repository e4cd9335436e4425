// Package keeper runs a host's commands. So far it does so in the host's own process, and
// holds nothing for a later host.
package keeper

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/lag"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/process"
	"github.com/troupe/troupe/internal/secret"
)

// Options configure a Client. The zero value is ready to use.
type Options struct {
	Grace   time.Duration // between TERM and KILL; 2 s when 0
	Secrets *secret.List  // a new list when nil
	Logger  *zap.Logger
}

// A Client is the host's side of its keeper.
type Client struct{ *process.Manager }

// New returns a client that holds nothing until the first command.
func New(o Options) *Client {
	return &Client{process.NewManager(process.Options{Grace: o.Grace, Secrets: o.Secrets, Logger: o.Logger})}
}

func (c *Client) Tree(marker string) exec.Tree                                   { return &tree{Tree: c.Manager.Tree(marker)} }
func (c *Client) Reserve(string) error                                           { return nil }
func (c *Client) Held(context.Context, ...string) (map[string]exec.State, error) { return nil, nil }
func (c *Client) Release(...string)                                              {}
func (c *Client) Environ() []string                                              { return exec.Unattended(c.Secrets().Environ()) }

// Detach is Close for an upgrade. So far it leaves nothing running.
func (c *Client) Detach() error { return c.Close() }

type tree struct {
	*process.Tree
	timedOut atomic.Bool
	timeout  atomic.Int64
}

type root struct {
	*process.Process
	tree *tree
}

func (t *tree) Start(c exec.Command) (exec.Process, error) {
	p, err := t.Tree.Start(process.Command{Argv: c.Argv, Dir: c.Dir, Env: c.Env, Output: c.Output, Stdin: c.Stdin, Stdout: c.Stdout, Sandbox: c.Sandbox})
	if err != nil {
		return nil, err
	}
	t.timeout.Store(int64(c.Timeout))
	if c.Timeout > 0 {
		timer := lag.AfterFunc(c.Timeout, func() {
			t.timedOut.Store(true)
			t.Stop()
		})
		go func() {
			_, _ = p.Wait(context.Background())
			if c.Job {
				_ = t.Tree.WaitGone(context.Background())
			}
			timer.Stop()
		}()
	}
	return root{p, t}, nil
}

func (t *tree) Attach(io.Writer) (exec.Process, error) { return nil, exec.ErrNotHeld }

func (t *tree) Timeout() time.Duration { return time.Duration(t.timeout.Load()) }

func (t *tree) Detach() {}

func (t *tree) WaitGone(ctx context.Context) error {
	err := t.Tree.WaitGone(ctx)
	if err == nil && t.timedOut.Load() {
		return exec.ErrTimeout
	}
	return err
}

func (r root) Wait(ctx context.Context) (int, error) {
	exit, err := r.Process.Wait(ctx)
	if err == nil && r.tree.timedOut.Load() {
		r.tree.Stop()
		return exit, exec.ErrTimeout
	}
	return exit, err
}
