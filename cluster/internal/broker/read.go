package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/troupe/troupe/internal/base/backoff"
)

const (
	// A batch ends with the message that reaches either limit.
	maxBatchMessages = 512
	maxBatchBytes    = 2 << 20

	// A fetch gives up on a replica soon, since it may be frozen. But it may only be busy,
	// and then asking again makes it busier. So the timeout starts from what recent
	// answers took, and doubles with each failure.
	minFetchTimeout = 100 * time.Millisecond
	maxFetchTimeout = 10 * time.Second
)

var (
	errStale = errors.New("the replica is behind")
	errHole  = errors.New("the replica lacks a message")
)

// An entry is a message or a barrier, as a replica or the feed gave it.
type entry struct {
	Message
	barrier bool
	// replaces says that the message removed the earlier ones of its key.
	replaces bool
	// needs is the message of the same key that this one follows and leaves in
	// place, or 0.
	needs uint64
}

func parseEntry(m *nats.Msg) (entry, error) {
	seq, err := strconv.ParseUint(m.Header.Get(server.JSSequence), 10, 64)
	key, ok := keyOf(m.Header.Get(server.JSSubject))
	e := entry{Message: Message{Seq: seq, Key: key, Data: m.Data}, barrier: !ok}
	e.replaces = m.Header.Get(server.JSMsgRollup) != ""
	if !e.replaces {
		e.needs, _ = strconv.ParseUint(m.Header.Get(server.JSExpectedLastSubjSeq), 10, 64)
	}
	return e, err
}

// A batch is one replica's answer.
type batch struct {
	entries []entry
	// more says that the replica has further entries.
	more bool
}

// fetch asks any one replica for the entries under subject that follow after.
func (l *Log) fetch(ctx context.Context, subject string, after uint64, failures int) (batch, error) {
	address := readSubject
	if l.broker.options.URL != "" {
		address = server.JSDirectMsgGetT
	}
	return l.fetchFrom(ctx, fmt.Sprintf(address, l.stream), subject, after, failures)
}

// fetchFrom sends a direct get to address.
func (l *Log) fetchFrom(ctx context.Context, address, subject string, after uint64, failures int) (batch, error) {
	conn := l.broker.conn
	// The buffer holds a whole batch and its end, so that nothing is dropped.
	replies := make(chan *nats.Msg, maxBatchMessages+1)
	sub, err := conn.ChanSubscribe(conn.NewInbox(), replies)
	if err != nil {
		return batch{}, err
	}
	defer func() { _ = sub.Unsubscribe() }()
	request, err := json.Marshal(server.JSApiMsgGetRequest{
		Seq:      after + 1,
		NextFor:  subject,
		Batch:    maxBatchMessages,
		MaxBytes: maxBatchBytes,
	})
	if err != nil {
		return batch{}, err
	}
	if err := conn.PublishRequest(address, sub.Subject, request); err != nil {
		return batch{}, err
	}
	start := time.Now()
	usual := time.Duration(l.broker.fetchTime.Load())
	timeout := backoff.Policy{Min: minFetchTimeout + 2*usual, Max: maxFetchTimeout}.Delay(failures + 1)
	silence := time.NewTimer(timeout)
	defer silence.Stop()
	var b batch
	done := false
	for !done && err == nil {
		select {
		case m := <-replies:
			done, err = b.add(m)
			silence.Reset(timeout)
		case <-silence.C:
			err = errors.New("the replica is silent")
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if err != nil {
		return batch{}, err
	}
	l.broker.fetchTime.Store(int64(min(max(time.Since(start), usual*3/4), maxFetchTimeout)))
	return b, nil
}

func (b *batch) add(m *nats.Msg) (done bool, err error) {
	status := m.Header.Get(statusHeader)
	if status == statusNoMessages && len(b.entries) == 0 {
		return true, nil
	}
	if status != "" && status != statusEndOfBatch {
		return false, fmt.Errorf("a direct get failed with status %s %s", status, m.Header.Get("Description"))
	}
	// Each reply names the one before it, which shows a loss on the way.
	if m.Header.Get(server.JSLastSequence) != strconv.FormatUint(b.end(), 10) {
		return false, errors.New("part of a replica's answer was lost")
	}
	if status == statusEndOfBatch {
		b.more = m.Header.Get(server.JSNumPending) != "0"
		return true, nil
	}
	e, err := parseEntry(m)
	b.entries = append(b.entries, e)
	return false, err
}

// Read visits key's messages in (after, upTo], where upTo is the sequence of one
// of them. It stops early if the rest have been replaced, and retries until ctx
// ends. Each message names the one before it, so a replica's hole is never
// believed. Read returns visit's error as it is.
func (l *Log) Read(ctx context.Context, key string, after, upTo uint64, visit func(Message) error) error {
	subject, err := l.subject(key)
	if err != nil {
		return err
	}
	for failures := 0; after < upTo; {
		b, cause := l.fetch(ctx, subject, after, failures)
		progressed := false
		for _, e := range b.entries {
			if e.needs > after && !l.latestOnly {
				cause = errHole
				break
			}
			if e.Seq > upTo {
				return nil
			}
			if err := visit(e.Message); err != nil {
				return err
			}
			after = e.Seq
			failures = 0
			progressed = true
		}
		if progressed {
			continue
		}
		if cause == nil {
			cause = errStale
		}
		if err := l.broker.pause(ctx, failures, cause); err != nil {
			return fmt.Errorf("read %s: %w", l.stream, err)
		}
		failures++
	}
	return nil
}
