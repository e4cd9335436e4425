package keeper

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"sync"

	"github.com/troupe/troupe/internal/exec"
)

// A follower is the host's side of a root. It implements [exec.Process].
type follower struct {
	handle *handle
	pipe   *os.File

	mu     sync.Mutex
	output io.Writer // nil once nobody wants more

	code int
	err  error
	done chan struct{} // code and err are set
}

func (f *follower) Wait(ctx context.Context) (int, error) {
	select {
	case <-f.done:
		return f.code, f.err
	case <-ctx.Done():
		f.mu.Lock()
		defer f.mu.Unlock()
		f.output = nil
		return -1, ctx.Err()
	}
}

func (f *follower) run(l *link) {
	defer close(f.done)
	defer f.pipe.Close()
	// The pipe ends with the keeper. If that is frozen, its link ends it.
	e, err := f.copy()
	if err == nil {
		f.code = e.Code
		if e.Gone {
			f.handle.finished.Store(true)
		}
		f.err = f.handle.explain(e.Cut)
		if f.err == nil && e.Failure != nil {
			f.err = e.Failure
		}
		return
	}
	f.code = -1
	f.err = exec.ErrDetached
	if f.handle.following.Err() != nil {
		return
	}
	// Either another handle has taken the tree over, or the keeper is lost.
	if _, err := l.call(context.Background(), request{Op: opPing}); err != nil {
		f.err = err
	}
}

// copy passes the output on until its exit.
func (f *follower) copy() (e exit, err error) {
	var payload []byte
	for {
		var kind byte
		if kind, payload, err = readFrame(f.pipe, payload); err != nil {
			return exit{}, err
		}
		if kind == exitFrame {
			err = json.Unmarshal(payload, &e)
			return e, err
		}
		f.pass(kind, payload)
	}
}

func (f *follower) pass(kind byte, payload []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	skipper, skips := f.output.(exec.Skipper)
	switch {
	case kind == outputFrame && f.output != nil:
		if _, err := f.output.Write(payload); err != nil {
			f.output = nil
		}
	case kind == skipFrame && skips:
		var n int64
		if json.Unmarshal(payload, &n) == nil {
			skipper.Skip(n)
		}
	}
}
