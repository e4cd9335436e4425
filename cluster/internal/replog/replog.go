// Package replog is a replicated log as the parts of a node use it: its interface, which
// package broker implements, and the stored form of its messages.
//
// It guarantees that a message of a newer format is refused, and never misread.
package replog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/cluster/internal/broker"
)

const (
	// WriteTimeout bounds one write. It outlasts an election of the log's leader.
	WriteTimeout = 10 * time.Second
	// RetryDelay is the pause before a log that has failed is tried again.
	RetryDelay = 100 * time.Millisecond
)

// Log is the part of a [broker.Log] that a node uses. The methods are described there.
type Log interface {
	Writer
	Reader
	Inspector
}

// Writer appends to a log.
type Writer interface {
	Append(ctx context.Context, key string, after uint64, data []byte, replace bool) (uint64, error)
	Barrier(ctx context.Context) (uint64, error)
}

// Reader reads a log.
type Reader interface {
	Read(ctx context.Context, key string, after, upTo uint64, visit func(broker.Message) error) error
	Follow(ctx context.Context, after uint64, apply func(broker.Message) error) error
	WatchLive(ctx context.Context, visit func(broker.Message) error) error
	Await(ctx context.Context, seq uint64) error
}

// Inspector describes a log and its replicas.
type Inspector interface {
	ID() string
	Health(ctx context.Context) (broker.Health, error)
	Verify(ctx context.Context) (faults []string, err error)
}

// CatchUp returns once this node has applied all that was acknowledged before the call.
func CatchUp(ctx context.Context, log Log) error {
	seq, err := log.Barrier(ctx)
	if err != nil {
		return err
	}
	return log.Await(ctx, seq)
}

// Unavailable marks an error as temporary, and returns nil for nil. It keeps only the text
// of the cause, so that a caller does not take a deadline of the cluster's for its own.
func Unavailable(err error) error {
	if err == nil || errors.Is(err, session.ErrUnavailable) {
		return err
	}
	return fmt.Errorf("%w: %s", session.ErrUnavailable, err.Error())
}
