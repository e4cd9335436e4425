package client

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/troupe/troupe/client/internal/child"
	"github.com/troupe/troupe/internal/front/rest"
)

const (
	// idleTimeout is how long a server outlives its last borrower.
	idleTimeout = 30 * time.Second
	infoTimeout = 5 * time.Second
)

var errStopped = fmt.Errorf("%w: it was stopped", ErrExited)

// Server is an owned server: a "troupe serve" or "opencode serve" that this program
// starts when it is first borrowed, and shares among its borrowers. While its
// process lives, their turns recover with no deadline.
//
// Only Binary is required. The fields must not change after the first Borrow.
type Server struct {
	// Binary is the program's path, or its name in $PATH.
	Binary string
	// Args follow "serve" and the address. Troupe takes "--data" and a folder there.
	Args []string
	// Env is the environment, or nil for this program's. The passwords in it are replaced.
	Env []string
	// Dir is the working directory, or empty for this program's.
	Dir string
	// Stderr, if set, gets the server's log.
	Stderr io.Writer
	// Transport, if set, carries the requests.
	Transport http.RoundTripper

	mu     sync.Mutex
	latest *run
}

// A launcher starts a server's process.
type launcher func(context.Context, child.Command) (*child.Process, error)

// run is one run of the server's process, from its start to its exit.
type run struct {
	life context.Context
	end  context.CancelCauseFunc
	// ready is closed once process answers, and gone once it has ended or failed to start.
	ready, gone chan struct{}
	process     *child.Process

	// The server's lock guards the rest.
	borrowers int
	idle      *time.Timer
}

// Borrow returns a new client of the server, whose Close gives the server back.
// It starts a process if none is alive. That stops 30 s after its last borrower has left.
func (s *Server) Borrow(ctx context.Context) (*Client, error) {
	return s.borrow(ctx, child.Start)
}

func (s *Server) borrow(ctx context.Context, launch launcher) (*Client, error) {
	r := s.enter(launch)
	var err error
	select {
	case <-r.ready:
		var c *Client
		c, err = s.dial(r, func() { s.leave(r) })
		if err == nil {
			return c, nil
		}
	case <-r.gone:
		err = context.Cause(r.life)
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	s.leave(r)
	return nil, err
}

// Stop ends the process, if there is one, and waits for that: SIGTERM to its group, another
// after half a second, and SIGKILL after a second. Open turns end with [ErrExited]. A later
// Borrow starts another process.
func (s *Server) Stop() {
	s.mu.Lock()
	r := s.latest
	s.mu.Unlock()
	if r != nil {
		r.end(errStopped)
		<-r.gone
	}
}

// enter counts a borrower, and starts a process if none is alive.
func (s *Server) enter(launch launcher) *run {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := s.latest; last == nil || last.life.Err() != nil {
		r := &run{ready: make(chan struct{}), gone: make(chan struct{})}
		r.life, r.end = context.WithCancelCause(context.Background())
		s.latest = r
		go func() {
			defer close(r.gone)
			if last != nil {
				<-last.gone // It may still hold the data folder.
			}
			s.serve(r, launch)
		}()
	}
	r := s.latest
	r.borrowers++
	if r.idle != nil {
		r.idle.Stop()
		r.idle = nil
	}
	return r
}

// leave counts a borrower out. After the last one, it starts the idle timer.
func (s *Server) leave(r *run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.borrowers--
	if r.borrowers > 0 || r.life.Err() != nil {
		return
	}
	r.idle = time.AfterFunc(idleTimeout, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if r.borrowers == 0 {
			r.end(errStopped)
		}
	})
}

func (s *Server) dial(r *run, release func()) (*Client, error) {
	api, err := rest.New([]string{r.process.URL}, r.process.Password, s.Transport)
	if err != nil {
		return nil, err
	}
	return newClient(r.life, api, release), nil
}

// serve runs the process. It returns once r has ended and the process has exited.
func (s *Server) serve(r *run, launch launcher) {
	p, err := launch(r.life, child.Command{Binary: s.Binary, Args: s.Args, Env: s.Env, Dir: s.Dir, Stderr: s.Stderr})
	if err == nil {
		defer p.Stop()
		r.process = p
		err = s.check(r)
	}
	if err != nil {
		r.end(fmt.Errorf("start %s: %w", s.Binary, err))
		return
	}
	close(r.ready)
	select {
	case <-p.Life.Done():
		r.end(fmt.Errorf("%w: %w", ErrExited, context.Cause(p.Life)))
	case <-r.life.Done():
	}
}

// check makes sure that the process is a Troupe or OpenCode, and accepts the password.
func (s *Server) check(r *run) error {
	c, err := s.dial(r, func() {})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(r.life, infoTimeout, fmt.Errorf("it did not answer in %v", infoTimeout))
	defer cancel()
	defer c.Close(ctx)
	_, err = c.Info(ctx)
	return err
}
