package broker

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

var (
	// ErrMismatch says that the key's last message is not the expected one.
	ErrMismatch = errors.New("the key's last message is not the expected one")
	// ErrDoubt comes with ErrMismatch when the message in the way may be an
	// earlier try of the same append.
	ErrDoubt = errors.New("an earlier try may have landed")
)

// Append adds data to the log if key's last message has the sequence after, or
// there is none and after is 0. With replace it removes the key's earlier
// messages in the same step. It retries until ctx ends.
//
// ErrMismatch without ErrDoubt means that nothing was added. After any other
// error the message may have landed, or may yet.
func (l *Log) Append(ctx context.Context, key string, after uint64, data []byte, replace bool) (seq uint64, err error) {
	subject, err := l.subject(key)
	if err != nil {
		return 0, err
	}
	if len(data) > maxDataBytes {
		return 0, fmt.Errorf("a message of %d bytes is over the limit of %d", len(data), maxDataBytes)
	}
	m := &nats.Msg{Subject: subject, Data: data, Header: nats.Header{
		server.JSExpectedLastSubjSeq: {strconv.FormatUint(after, 10)},
	}}
	if replace {
		m.Header.Set(server.JSMsgRollup, server.JSMsgRollupSubject)
	}
	doubt := false
	for failures := 0; ; failures++ {
		seq, err := l.publish(ctx, m)
		switch {
		case err == nil:
			return seq, nil
		case hasCode(err, server.JSStreamWrongLastSequenceErrF) && doubt:
			return 0, fmt.Errorf("%w, but %w", ErrMismatch, ErrDoubt)
		case hasCode(err, server.JSStreamWrongLastSequenceErrF):
			return 0, ErrMismatch
		}
		doubt = doubt || mayHaveLanded(err)
		if err := l.broker.pause(ctx, failures, err); err != nil {
			return 0, fmt.Errorf("append to %s: %w", l.stream, err)
		}
	}
}

// mayHaveLanded is false only if the message was not sent, reached no leader, or
// met another write to its key.
func mayHaveLanded(err error) bool {
	return !errors.Is(err, nats.ErrReconnectBufExceeded) && !errors.Is(err, nats.ErrNoResponders) &&
		!hasCode(err, server.JSStreamWrongLastSequenceConstantErr)
}

func (l *Log) publish(ctx context.Context, m *nats.Msg) (seq uint64, err error) {
	var ack struct{ Seq uint64 }
	if err := l.request(ctx, m, &ack); err != nil {
		return 0, err
	}
	if ack.Seq == 0 {
		return 0, errors.New("the answer is no acknowledgement")
	}
	return ack.Seq, nil
}
