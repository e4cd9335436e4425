package plugins

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/plugin"
)

const (
	// cleanupWait is how long a reload waits for the old plugins' clean-ups, which may
	// free something that the new ones need, such as a port.
	cleanupWait = 100 * time.Millisecond
	// cleanupTimeout is how long a plugin's clean-ups may take before its programs
	// are stopped all the same.
	cleanupTimeout = 5 * time.Second
	// maxMessage bounds a failure or a warning, in characters.
	maxMessage = 2000
)

// A generation is one run of a plugin, from its setup to its clean-up. A reload or a
// restart makes a new one. It implements [plugin.Host].
type generation struct {
	*candidate
	location *Location
	slot     *slot
	began    time.Time
	log      *zap.Logger
	ctx      context.Context
	cancel   context.CancelFunc
	setUp    chan struct{} // closed when Setup has returned
	// closed is set under the location's lock. The failure never changes after it.
	closed  atomic.Bool
	failure *Failure

	hooks      map[string][]*hook // a slice is replaced, never changed
	guardHooks []string           // the names of all guard hooks that it has ever registered
	rpcs       map[string]*rpc
	cleanups   []func()
	programs   map[*program]bool
	cleaned    bool // cleanUp has begun to run the clean-ups, so a new one must run at once
	stopped    bool // cleanUp has begun to stop the programs, so no new one may start
}

// timeOut fails a setup that takes too long. A script is restarted, since its process can
// be killed. A Go plugin is not: its setup cannot be stopped, so attempts would pile up.
func (g *generation) timeOut() {
	err := fmt.Errorf("its setup took longer than %v", hookTimeout)
	if g.code == "" {
		g.Fail(err)
		return
	}
	g.disable(err.Error(), errors.Join(err, plugin.ErrCrashed))
}

func (g *generation) hasFailed() bool {
	g.location.mu.Lock()
	defer g.location.mu.Unlock()
	return g.failure != nil
}

// Fail implements [plugin.Host].
func (g *generation) Fail(err error) { g.disable(fmt.Sprint(err), err) }

func (g *generation) disable(message string, cause error) {
	l := g.location
	l.mu.Lock()
	defer l.mu.Unlock()
	wasClosed := g.closed.Swap(true)
	if wasClosed {
		return
	}
	g.failure = newFailure(g.log, l.redact(message), cause)
	l.listChanged = true
	if errors.Is(cause, plugin.ErrCrashed) || g.slot.crash != nil {
		g.scheduleRestart()
	}
	l.manager.work.Go(g.cleanUp)
	l.invalidate()
}

func newFailure(log *zap.Logger, message string, cause error) *Failure {
	var ref [4]byte
	_, _ = rand.Read(ref[:]) // It never fails.
	f := &Failure{Message: clipMessage(message), Ref: fmt.Sprintf("err_%x", ref)}
	log.Error("a plugin has failed", zap.String("ref", f.Ref), zap.Error(cause))
	return f
}

// redact removes secrets from a plugin's error, which goes to every client and may quote an API key.
func (l *Location) redact(message string) string {
	return l.manager.options.Processes.Secrets().Redact(message)
}

// clipMessage makes a plugin's text valid UTF-8 of at most maxMessage characters.
func clipMessage(message string) string {
	return fmt.Sprintf("%.*s", maxMessage, strings.ToValidUTF8(message, "\uFFFD"))
}

// cleanUp ends a closed generation.
func (g *generation) cleanUp() {
	l := g.location
	g.cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		<-g.setUp // A late setup may still add clean-ups.
		l.mu.Lock()
		g.cleaned = true
		l.mu.Unlock()
		for _, cleanup := range slices.Backward(g.cleanups) {
			g.runCleanup(cleanup)
		}
	}()
	select {
	case <-done:
	case <-time.After(cleanupTimeout):
		g.log.Warn("a plugin's clean-up has not finished", zap.Duration("after", cleanupTimeout))
	}
	l.mu.Lock()
	programs := g.programs
	g.programs = nil
	g.stopped = true
	l.mu.Unlock()
	for p := range programs {
		p.Stop()
	}
}

func (g *generation) runCleanup(cleanup func()) {
	err := catchPanic(func() error {
		cleanup()
		return nil
	})
	if err != nil {
		g.log.Warn("a plugin's clean-up failed", zap.Error(err))
	}
}
