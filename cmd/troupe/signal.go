package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/troupe/troupe/internal/server/upgrade/early"
)

// signalError is the cause of a context that a signal ended.
type signalError struct{ signal syscall.Signal }

func (e signalError) Error() string {
	if e.signal == syscall.SIGINT {
		return "interrupted"
	}
	return e.signal.String()
}

// signalContexts returns two contexts. The first signal ends the first, for a graceful
// stop. The second signal ends the second, to stop at once.
func signalContexts(parent context.Context) (first, second context.Context, release func()) {
	signals := make(chan os.Signal, 2)
	early.NotifyStop(signals)
	return contextsOf(parent, signals)
}

// contextsOf is signalContexts for a channel that already gets the signals.
func contextsOf(parent context.Context, signals chan os.Signal) (first, second context.Context, release func()) {
	second, endSecond := context.WithCancelCause(parent)
	first, endFirst := context.WithCancelCause(second)
	go func() {
		defer signal.Stop(signals)
		for _, end := range []context.CancelCauseFunc{endFirst, endSecond} {
			select {
			case s := <-signals:
				end(signalError{s.(syscall.Signal)})
			case <-second.Done():
				return
			}
		}
	}()
	return first, second, func() { endSecond(nil) }
}
