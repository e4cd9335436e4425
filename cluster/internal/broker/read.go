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
)

const (
	// A batch ends with the message that reaches either limit.
	maxBatchMessages = 512
	maxBatchBytes    = 2 << 20

	// A replica may be frozen, so its silence is borne only briefly. Patience
	// doubles with each failure, since it may be the machine that is slow.
	minPatience = 100 * time.Millisecond
	maxPatience = 3 * time.Second
)

var errStale = errors.New("the replica is behind")

// An entry is a message or a barrier, as a replica or the feed gave it.
type entry struct {
	Message
	barrier bool
}

func parseEntry(m *nats.Msg) (entry, error) {
	seq, err := strconv.ParseUint(m.Header.Get(server.JSSequence), 10, 64)
	key, ok := keyOf(m.Header.Get(server.JSSubject))
	return entry{Message: Message{Seq: seq, Key: key, Data: m.Data}, barrier: !ok}, err
}

// A batch is one replica's answer.
type batch struct {
	entries []entry
	// more says that the replica has further entries.
	more bool
}

// fetch asks any one replica for the entries under subject that follow after.
func (l *Log) fetch(ctx context.Context, subject string, after uint64, failures int) (batch, error) {
	conn := l.broker.conn
	// The buffer holds a whole batch and its end, so that nothing is dropped.
	replies := make(chan *nats.Msg, maxBatchMessages+1)
	sub, err := conn.ChanSubscribe(conn.NewInbox(), replies)
	if err != nil {
		return batch{}, err
	}
	defer func() { _ = sub.Unsubscribe() }()
	request, err := json.Marshal(server.JSApiMsgGetRequest{Seq: after + 1, NextFor: subject, Batch: maxBatchMessages, MaxBytes: maxBatchBytes})
	if err == nil {
		err = conn.PublishRequest(fmt.Sprintf(server.JSDirectMsgGetT, l.stream), sub.Subject, request)
	}
	if err != nil {
		return batch{}, err
	}
	patience := doubled(minPatience, failures, maxPatience)
	silence := time.NewTimer(patience)
	defer silence.Stop()
	var b batch
	for done := false; !done && err == nil; silence.Reset(patience) {
		select {
		case m := <-replies:
			done, err = b.add(m)
		case <-silence.C:
			err = errors.New("the replica is silent")
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if err != nil {
		return batch{}, err
	}
	return b, nil
}

func (b *batch) add(m *nats.Msg) (done bool, err error) {
	status := m.Header.Get("Status")
	if status == "404" && len(b.entries) == 0 {
		return true, nil
	}
	if status != "" && status != "204" {
		return false, fmt.Errorf("a direct get failed with status %s %s", status, m.Header.Get("Description"))
	}
	// Each reply names the one before it, which shows a loss on the way.
	var last uint64
	if len(b.entries) > 0 {
		last = b.entries[len(b.entries)-1].Seq
	}
	if m.Header.Get(server.JSLastSequence) != strconv.FormatUint(last, 10) {
		return false, errors.New("part of a replica's answer was lost")
	}
	if status == "204" {
		b.more = m.Header.Get(server.JSNumPending) != "0"
		return true, nil
	}
	e, err := parseEntry(m)
	b.entries = append(b.entries, e)
	return false, err
}

// Read visits key's messages in (after, upTo], where upTo is the sequence of one
// of them. It stops early if the rest have been replaced, and retries until ctx
// ends. It returns visit's error as it is.
func (l *Log) Read(ctx context.Context, key string, after, upTo uint64, visit func(Message) error) error {
	subject, err := l.subject(key)
	if err != nil {
		return err
	}
	for failures := 0; after < upTo; {
		b, err := l.fetch(ctx, subject, after, failures)
		for _, e := range b.entries {
			if e.Seq > upTo {
				return nil
			}
			if err := visit(e.Message); err != nil {
				return err
			}
			after, failures = e.Seq, 0
		}
		if len(b.entries) > 0 {
			continue
		}
		if err == nil {
			err = errStale
		}
		if err := l.broker.pause(ctx, failures, err); err != nil {
			return fmt.Errorf("read %s: %w", l.stream, err)
		}
		failures++
	}
	return nil
}
