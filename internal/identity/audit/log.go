// Package audit keeps the stream of sign-ins, changes to users, tokens and keys, and refusals.
//
// It guarantees:
//  1. A change's entry is durable when [Log.Record] returns, unless the journal fails.
//     Then it is retried for as long as the host runs.
//  2. A refusal costs its request no wait, and no number of them fills the disk or the
//     memory. Those past the rate are counted, and the count is recorded.
//  3. Refusals and deleted sessions never push out a change, and members' changes never push out an admin's.
//
// Callers must put no secret in an entry, and must call [Log.Close].
package audit

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/record"
)

const (
	// maxTextBytes bounds each text in an entry.
	maxTextBytes = 500
	// maxQueued bounds the entries of one trail that wait for the journal.
	maxQueued = 4096
	// retryDelay follows a write that has failed.
	retryDelay = time.Second
)

// SessionDelete is the action of a person who deletes a session.
const SessionDelete = "session.delete"

// Entry is what callers record. The log sets its ID, Time and Refused, and takes its
// User and Address from the context if they are empty.
type Entry = session.AuditEntry

// Options configure a log.
type Options struct {
	Records *record.Store
	// Redact, if set, takes secrets out of a text, such as a token that was sent as a name.
	Redact func(string) string
	Clock  clock.Clock
	Log    *zap.Logger
}

// Log is a host's audit stream. It is safe for concurrent use. A nil Log records nothing.
type Log struct {
	options Options
	trails  [trailCount]trail

	mu     sync.Mutex
	queued [trailCount][]Entry
	// written is closed once the entries that are queued now have been tried.
	written chan struct{}
	// trying is the same for the write under way, and nil if there is none.
	trying   chan struct{}
	refusals rate
	closed   bool
}

// New returns the log in a store. It reads nothing.
func New(o Options) *Log {
	l := &Log{options: o, written: make(chan struct{})}
	for i := range l.trails {
		l.trails[i] = newTrail(o.Records, i)
	}
	return l
}

type addressKey struct{}

// WithAddress returns a context whose entries name the address of a request's client.
func WithAddress(ctx context.Context, address string) context.Context {
	return context.WithValue(ctx, addressKey{}, address)
}

// Record adds something that was done, and waits until it is written or ctx ends.
func (l *Log) Record(ctx context.Context, e Entry) {
	if l == nil {
		return
	}
	e = l.complete(ctx, e)
	l.mu.Lock()
	l.enqueue(trailOf(identity.From(ctx), e), e)
	l.mu.Unlock()
	l.flush(ctx)
}

func trailOf(caller identity.Caller, e Entry) int {
	switch {
	case e.Action == SessionDelete:
		return deletions
	case caller.Member() || caller.User != e.User: // One who signs in was a stranger when they asked.
		return byMembers
	}
	return byAdmins
}

// Refuse adds something that was refused. It does not block.
func (l *Log) Refuse(ctx context.Context, e Entry) {
	if l == nil {
		return
	}
	e.Refused = true
	e = l.complete(ctx, e)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return
	}
	if l.refusals.stop == nil {
		l.refusals.stop = l.options.Clock.AfterFunc(rateWindow, l.endWindow)
	}
	admitted := l.refusals.admit(e)
	if admitted {
		l.enqueue(refusals, e)
	}
}

// endWindow records the refusals that were only counted, and starts the rate afresh.
func (l *Log) endWindow() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.refusals.reset() {
		l.enqueue(refusals, e)
	}
}

// Close writes what is queued, for as long as ctx lasts. Later entries are only logged.
func (l *Log) Close(ctx context.Context) {
	l.endWindow()
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.flush(ctx)
}

func (l *Log) complete(ctx context.Context, e Entry) Entry {
	address, _ := ctx.Value(addressKey{}).(string)
	e.Time = session.Millis(l.options.Clock.Now().UnixMilli())
	e.User = cmp.Or(e.User, identity.From(ctx).User)
	e.Address = cmp.Or(e.Address, address)
	for _, text := range []*string{&e.User, &e.Address, &e.Subject, &e.Target, &e.Detail} {
		if l.options.Redact != nil {
			*text = l.options.Redact(*text)
		}
		// The clone lets go of a long text, which a stranger may have sent.
		*text = strings.Clone(strings.ToValidUTF8((*text)[:min(len(*text), maxTextBytes)], "\uFFFD"))
	}
	return e
}

// enqueue needs the lock.
func (l *Log) enqueue(to int, e Entry) {
	if l.closed || len(l.queued[to]) >= maxQueued {
		l.options.Log.Error("an audit entry could not be stored", zap.Any("entry", e))
		return
	}
	l.queued[to] = append(l.queued[to], e)
	l.startWrite()
}

// startWrite hands all that is queued to a writer, unless one is at work. It needs the lock.
func (l *Log) startWrite() {
	if l.trying != nil || !l.hasQueued() {
		return
	}
	batch := l.queued
	l.queued = [trailCount][]Entry{}
	l.trying = l.written
	l.written = make(chan struct{})
	go l.write(batch)
}

func (l *Log) hasQueued() bool {
	return slices.ContainsFunc(l.queued[:], func(q []Entry) bool { return len(q) > 0 })
}

func (l *Log) write(batch [trailCount][]Entry) {
	var failure error
	for i, entries := range batch {
		var err error
		batch[i], err = l.trails[i].append(entries)
		if err != nil {
			failure = err
		}
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.trying)
	l.trying = nil
	if failure == nil {
		l.startWrite()
		return
	}
	for i, rest := range batch {
		l.queued[i] = append(rest, l.queued[i]...)
	}
	// Those who came meanwhile would only wait for the same failure.
	close(l.written)
	l.written = make(chan struct{})
	if l.closed {
		l.options.Log.Error("audit entries could not be stored", zap.Any("entries", l.queued), zap.Error(failure))
		return
	}
	l.options.Log.Warn("the audit stream could not be written, and is retried", zap.Error(failure))
	l.options.Clock.AfterFunc(retryDelay, l.retry)
}

func (l *Log) retry() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		l.startWrite()
	}
}

// flush waits until all that was queued before the call has been tried once.
func (l *Log) flush(ctx context.Context) {
	l.mu.Lock()
	l.startWrite()
	tried := l.trying
	if l.hasQueued() {
		tried = l.written
	}
	l.mu.Unlock()
	if tried == nil {
		return
	}
	select {
	case <-tried:
	case <-ctx.Done():
	}
}
