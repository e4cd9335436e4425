package keeper

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/process"
)

const maxDescription = 200

// A handle is the host's side of a tree. It implements [exec.Tree].
type handle struct {
	client *Client
	marker string
	// changing is held through a Start or an Attach, and while a Stop or a Detach begins.
	changing sync.Mutex
	stop     sync.Once
	ended    exec.Ended
	// gone saves asking again about a tree that was seen empty.
	gone atomic.Bool
	// finished says that a durable tree has ended by itself, so that a Stop has nothing to wait for.
	finished atomic.Bool

	mu          sync.Mutex
	description string
	timeout     time.Duration
	link        *link // nil until the keeper has heard of the handle
	durable     bool
	followers   []*follower
	// over is ErrStopped once Stop has begun, and ErrDetached after Detach.
	over error
	// following ends with Detach.
	following context.Context
	detach    context.CancelFunc
}

func (h *handle) Marker() string { return h.marker }

func (h *handle) SetDescription(description string) {
	if len(description) > maxDescription {
		description = description[:maxDescription-len("…")] + "…"
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.description = strings.ToValidUTF8(description, "")
}

func (h *handle) Describe() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.description
}

func (h *handle) Timeout() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.timeout
}

func (h *handle) Start(c exec.Command) (exec.Process, error) {
	encoded, files, err := encode(c)
	if err != nil {
		return nil, err
	}
	encoded.Description = h.Describe()
	r := request{Op: opStart, Marker: h.marker, Command: encoded}
	f, _, err := h.open(c.Output, c.Durable, func(pipe *os.File) (sent *call, err error) {
		err = h.client.withKeeper(func(l *link) (err error) {
			if earlier, _ := h.state(); earlier != nil && earlier != l {
				return exec.ErrKilled // The earlier roots have gone with their keeper.
			}
			h.client.follow(h)
			sent, err = l.post(r, append([]*os.File{pipe}, files...)...)
			return err
		})
		return sent, err
	})
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.timeout = c.Timeout
	return f, nil
}

func (h *handle) Attach(output io.Writer) (exec.Process, error) {
	f, r, err := h.open(output, true, func(pipe *os.File) (*call, error) {
		l := h.holder()
		if l == nil {
			return nil, exec.ErrNotHeld
		}
		h.client.follow(h)
		sent, err := l.post(request{Op: opAttach, Marker: h.marker}, pipe)
		if errors.Is(err, errUnsent) {
			<-l.done
			return nil, l.ending()
		}
		return sent, err
	})
	if errors.Is(err, exec.ErrNotHeld) {
		return h.client.remains.replay(h.marker, output)
	}
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.description = r.Description
	h.timeout = r.Timeout
	return f, nil
}

// open has send hand the keeper a pipe for a root's output, and follows that.
func (h *handle) open(output io.Writer, durable bool, send func(pipe *os.File) (*call, error)) (*follower, reply, error) {
	h.changing.Lock()
	defer h.changing.Unlock()
	if _, over := h.state(); over != nil {
		return nil, reply{}, over
	}
	pipe, theirs, err := os.Pipe()
	if err != nil {
		return nil, reply{}, err
	}
	sent, err := send(theirs)
	theirs.Close()
	if err != nil {
		pipe.Close()
		return nil, reply{}, err
	}
	h.mu.Lock()
	if h.link == nil {
		h.link = sent.link
		h.durable = durable
		h.following, h.detach = context.WithCancel(context.Background())
	}
	h.mu.Unlock()
	r, err := sent.await(context.Background())
	if err != nil {
		pipe.Close()
		return nil, reply{}, err
	}
	sent.link.track(h.marker, process.ID{PID: r.PID, Started: r.Started}, durable)
	h.gone.Store(false)
	f := &follower{handle: h, pipe: pipe, output: output, done: make(chan struct{})}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.followers = append(h.followers, f)
	go f.run(sent.link)
	return f, r, nil
}

func (h *handle) state() (l *link, over error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.link, h.over
}

// holder returns the link to the keeper that may have the tree, or nil if none has.
func (h *handle) holder() *link {
	if l, _ := h.state(); l != nil {
		return l
	}
	<-h.client.settled()
	if l := h.client.link.Load(); l != nil && l.mayHold(h.marker) {
		return l
	}
	return nil
}

func (h *handle) Alive() bool {
	l := h.holder()
	if l == nil || h.gone.Load() || h.finished.Load() {
		return false
	}
	h.changing.Lock() // A Start must not come between the answer and its note.
	defer h.changing.Unlock()
	r, err := l.call(context.Background(), request{Op: opAlive, Marker: h.marker})
	alive := r.Alive || errors.Is(err, exec.ErrDetached)
	h.gone.Store(!alive)
	return alive
}

func (h *handle) WaitGone(ctx context.Context) error {
	l := h.holder()
	if l == nil {
		return nil
	}
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	h.mu.Lock()
	if h.following != nil {
		defer context.AfterFunc(h.following, cancel)()
	}
	h.mu.Unlock()
	r, err := l.call(waiting, request{Op: opWait, Marker: h.marker})
	switch {
	case errors.Is(err, exec.ErrNotHeld):
		return h.explain(byStop)
	case err == nil:
		return h.explain(r.Cut)
	case ctx.Err() != nil:
		return ctx.Err()
	case waiting.Err() != nil:
		return exec.ErrDetached
	}
	return err
}

// explain returns the error for a tree that was cut short. The handle's own Stop is none.
func (h *handle) explain(cut cause) error {
	_, over := h.state()
	switch {
	case cut == "", cut == byStop && errors.Is(over, exec.ErrStopped):
		return nil
	case cut == byTimeout:
		return exec.ErrTimeout
	}
	return exec.ErrKilled
}

// finish sets h.over, unless it is set. From then on no follower is added.
func (h *handle) finish(over error) (first bool) {
	h.changing.Lock()
	defer h.changing.Unlock()
	h.mu.Lock()
	defer h.mu.Unlock()
	endsWithHost := h.link != nil && !h.durable
	if h.over != nil || endsWithHost && errors.Is(over, exec.ErrDetached) {
		return false
	}
	h.over = over
	return true
}

func (h *handle) Stop() exec.Ended {
	h.stop.Do(func() {
		first := h.finish(exec.ErrStopped)
		if !first {
			return
		}
		defer h.client.forget(h)
		l := h.holder()
		if l == nil {
			return
		}
		// If this fails, the tree was never there or has gone with its keeper.
		stop := request{Op: opStop, Marker: h.marker}
		if h.finished.Load() {
			_ = l.send(stop)
		} else {
			r, _ := l.call(context.Background(), stop)
			h.ended = exec.Ended{Processes: r.Processes, Killed: r.Killed}
		}
		h.gone.Store(true)
		l.untrack(false, h.marker)
		for _, f := range h.followers {
			<-f.done
		}
	})
	return h.ended
}

func (h *handle) Detach() {
	first := h.finish(exec.ErrDetached)
	if !first {
		return
	}
	defer h.client.forget(h)
	if h.link == nil {
		return
	}
	h.detach()
	for _, f := range h.followers {
		f.pipe.Close()
		<-f.done
	}
	_ = h.link.send(request{Op: opDetach, Marker: h.marker}) // A keeper that has gone holds nothing.
}
