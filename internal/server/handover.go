package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"time"

	"github.com/troupe/troupe/internal/server/upgrade"
	"github.com/troupe/troupe/persistence"
)

const (
	// settleTimeout is how long an upgrade waits for the calls that cannot be handed over.
	// Then it is refused, and they go on.
	settleTimeout = 10 * time.Minute
	// Requests under way have requestTimeout to finish while others are still accepted, and
	// then pauseTimeout while none is.
	requestTimeout = time.Minute
	pauseTimeout   = 10 * time.Second
	// streamTimeout is how long event streams may take to end once the host has closed.
	streamTimeout = 2 * time.Second
)

// The results of an upgrade, as the metrics have them.
const (
	Upgraded       = "succeeded"
	UpgradeRefused = "refused"
	// UpgradeFailed means that the exec has failed, and the old program has gone on.
	UpgradeFailed = "failed"
)

// CountUpgrade adds to a count that outlasts upgrades.
func (s *Server) CountUpgrade(result string) {
	s.upgrades[result]++
	s.services.upgrades.WithLabelValues(result).Inc()
}

// Redact takes the host's secrets out of a text.
func (s *Server) Redact(text string) string { return s.services.ports.Redact(text) }

// HandOver is the last step of an upgrade, which has passed its checks and can no longer be refused.
type HandOver struct {
	// Binary is the next program. The caller must close it.
	Binary *upgrade.Binary
	server *Server
	state  *upgrade.State
}

// PrepareUpgrade has the binary on disk check itself, and waits for the work that cannot be
// handed over. The server answers all the while. After an error it goes on as before, and
// otherwise the caller owes it [HandOver.Finish] in place of Close.
func (s *Server) PrepareUpgrade(ctx context.Context, program upgrade.Program) (h *HandOver, err error) {
	first, err := s.checkBinary(ctx, program)
	if err != nil {
		return nil, err
	}
	first.Close()

	undo, err := s.settle(ctx)
	if err != nil {
		return nil, err
	}
	// The binary and the config may have changed during the wait.
	binary, err := s.checkBinary(ctx, program)
	if err != nil {
		undo()
		return nil, err
	}
	state, err := s.keep()
	if err != nil {
		binary.Close()
		undo()
		return nil, err
	}
	return &HandOver{Binary: binary, server: s, state: state}, nil
}

func (s *Server) checkBinary(ctx context.Context, program upgrade.Program) (*upgrade.Binary, error) {
	binary, err := program.Check(ctx)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(s.checkSuccessor(binary.Report), s.services.ports.Offer.Sandboxes.CheckReload()); err != nil {
		binary.Close()
		return nil, err
	}
	return binary, nil
}

// settle waits for slow requests, and then for the calls that cannot be handed over. That
// order holds sessions back for the least time.
func (s *Server) settle(ctx context.Context) (undo func(), err error) {
	requests, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	keepAlive := s.clients.Prepare(requests)

	calls, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	resume, err := s.services.ports.Settle(calls)
	if err != nil {
		keepAlive()
		return nil, fmt.Errorf("a call that cannot be handed over, such as an MCP server's, still runs after %v", settleTimeout)
	}
	return func() {
		resume()
		keepAlive()
	}, nil
}

// keep returns what must stay open when the server closes.
func (s *Server) keep() (*upgrade.State, error) {
	listener, err := s.clients.File()
	if err != nil {
		return nil, err
	}
	lock, err := persistence.KeepLock(s.options.Host.DataDir)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return &upgrade.State{
		Listener:    upgrade.File{File: listener},
		Lock:        upgrade.File{File: lock},
		Record:      upgrade.File{File: s.record},
		Certificate: s.certificate,
		Key:         s.key,
		Counts:      maps.Clone(s.upgrades),
	}, nil
}

// Finish closes the server, but leaves its port, its clients, its hold on the data folder and
// its commands to the next. That one gets the state as [Options.Inherited], even after an error.
func (h *HandOver) Finish(ctx context.Context) (*upgrade.State, error) {
	s := h.server
	pause, cancel := context.WithTimeout(ctx, pauseTimeout)
	defer cancel()
	s.clients.Pause(pause)
	err := s.services.ports.HandOver(ctx)

	streams, cancel := context.WithTimeout(ctx, streamTimeout)
	defer cancel()
	h.state.Conns = s.clients.Collect(streams)
	err = errors.Join(err, s.http.Close())
	s.services.close(ctx)
	return h.state, err
}

// inherit takes over the locks and the counts of the previous server, if there was one.
func (s *Server) inherit(state *upgrade.State) error {
	if state == nil {
		return nil
	}
	s.record = state.Record.File
	for result, count := range state.Counts {
		s.upgrades[result] = count
		s.services.upgrades.WithLabelValues(result).Add(float64(count))
	}
	return persistence.ResumeLock(s.options.Host.DataDir, state.Lock.File)
}

// isWait reports whether r waits for a session to be idle, which the next host can do as well.
func isWait(r *http.Request) bool {
	if r.Method != http.MethodPost {
		return false
	}
	matched, _ := path.Match("/api/experimental/session/*/wait", r.URL.Path) // The pattern is valid.
	return matched
}
