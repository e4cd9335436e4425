package keeper

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/troupe/troupe/internal/base/lag"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/process"
	"github.com/troupe/troupe/internal/exec/sandbox"
)

var (
	errMalformed = errors.New("the request to the keeper is malformed")
	errStarted   = errors.New("a command has already been started under this marker")
	errOlder     = errors.New("the keeper is from before an upgrade")
)

// A root is a program that the keeper has started, or is starting.
type root struct {
	output      *output
	description string
	timeout     time.Duration

	// The rest is under keeper.mu.
	id     process.ID
	exited bool
	cut    cause // the tree's, when the root exited
}

func (k *keeper) start(h *host, r request, files []*os.File) step {
	c, err := r.Command.decode(files)
	if err != nil {
		return failed(err)
	}
	pipe, err := interruptible(files[0])
	if err != nil {
		return failed(err)
	}
	started := &root{output: newOutput(pipe), description: r.Command.Description, timeout: r.Command.Timeout}
	if r.Command.Durable {
		started.output.secrets = k.secrets.With(convert[string](r.Command.Secrets))
		started.output.held = newHeld(r.Command.Keep, &k.sharedBlocks)
	}
	c.Output = started.output
	t, err := k.admit(h, r.Marker, started, r.Command.Durable)
	if err != nil {
		pipe.Close()
		return failed(err)
	}
	h.starts.Add(1)
	return func() reply {
		defer h.starts.Done()
		p, err := t.processes.Start(c)
		if err != nil {
			k.undoStart(t, started, errors.Is(err, sandbox.ErrLost))
			return reply{Failure: failureOf(err)}
		}
		id := p.ID()
		k.mu.Lock()
		started.id = id
		k.mu.Unlock()
		go k.watch(t, started, p, r.Command.Job)
		return reply{PID: id.PID, Started: id.Started}
	}
}

// admit adds a root to a tree. From then on its marker no longer counts as reserved.
func (k *keeper) admit(h *host, marker string, r *root, durable bool) (*tree, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if h.leased && k.lease.passed() {
		return nil, exec.ErrLeaseOver
	}
	t := k.findOrAdd(marker)
	switch {
	case t == nil:
		return nil, fmt.Errorf("the keeper holds %d commands, which is its limit", maxTrees)
	case t.started() && (t.durable || durable):
		return nil, errStarted
	case t.cut != "":
		return nil, exec.ErrStopped
	}
	t.roots = append(t.roots, r)
	t.durable = durable
	t.leased = h.leased
	t.claims++
	k.live[t] = true
	return t, nil
}

// undoStart makes a durable tree whose root did not start a reservation again.
// If the root may have started, the tree is ended and forgotten.
func (k *keeper) undoStart(t *tree, r *root, mayHaveRun bool) {
	r.output.unfollow()
	k.mu.Lock()
	durable := t.durable
	k.mu.Unlock()
	if !durable && !mayHaveRun {
		return
	}
	k.end(t)
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.trees[t.marker] != t {
		return
	}
	k.drop(t)
	if !mayHaveRun {
		k.awaitClaim(k.findOrAdd(t.marker))
	}
}

// watch enforces a root's timeout, and ends its output with its exit.
func (k *keeper) watch(t *tree, r *root, p *process.Process, job bool) {
	if r.timeout > 0 {
		timer := lag.AfterFunc(r.timeout, func() {
			k.mu.Lock()
			defer k.mu.Unlock()
			if job || !r.exited {
				k.stop(t, byTimeout)
			}
		})
		defer timer.Stop()
	}
	<-p.Exited()
	k.mu.Lock()
	cut, durable := t.cut, t.durable
	r.exited = true
	r.cut = cut
	k.mu.Unlock()

	code, err := p.Wait(context.Background())
	if cut != "" || errors.Is(err, sandbox.ErrLost) {
		k.end(t)
	}
	gone := durable && !t.processes.Alive() && t.processes.Ended().Processes == 0
	r.output.finish(exit{Code: code, Cut: cut, Failure: failureOf(err), Gone: gone})
	if job && r.timeout > 0 {
		_ = t.processes.WaitGone(context.Background()) // It fails only with its context.
	}
}
