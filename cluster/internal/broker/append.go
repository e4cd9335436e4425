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

	errRewound = errors.New("the log has lost messages")
)

// maxRechecks is how often a refusal that may have come from a deposed leader is
// checked with a barrier before it is believed.
const maxRechecks = 2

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
	c := l.broker.newCall(m)
	defer c.close()
	seq, err = l.retryAppend(ctx, c, after)
	if err != nil {
		return 0, fmt.Errorf("append to %s: %w", l.stream, err)
	}
	return seq, nil
}

// retryAppend repeats an append until it is acknowledged or refused.
func (l *Log) retryAppend(ctx context.Context, c *call, after uint64) (seq uint64, err error) {
	known := l.Position()
	inDoubt := false
	rechecks := 0
	for failures := 0; ; failures++ {
		var ack acknowledgement
		err := c.try(ctx, &ack)
		last, refused := refusal(err)
		mayRecheck := rechecks < maxRechecks || len(c.answers) > 0
		switch {
		case err == nil:
			return ack.beyond(known)
		case refused && last < after && mayRecheck:
			// A key never goes back, so this may be a deposed leader that does not
			// know it yet, while the real one accepts the append. The real one's
			// answer arrives before that of a barrier.
			rechecks++
			if _, err := l.Barrier(ctx); err != nil {
				return 0, err
			}
		case refused && (inDoubt || c.unanswered > 0):
			return 0, fmt.Errorf("%w, but %w", ErrMismatch, ErrDoubt)
		case refused:
			return 0, ErrMismatch
		default:
			inDoubt = inDoubt || inconclusive(err)
			if err := l.broker.pause(ctx, failures, err); err != nil {
				return 0, err
			}
		}
	}
}

// refusal reports whether err is a mismatch, and what the leader holds to be the
// key's last sequence.
func refusal(err error) (last uint64, refused bool) {
	if !hasCode(err, server.JSStreamWrongLastSequenceErrF) {
		return 0, false
	}
	_, _ = fmt.Sscanf(err.Error(), "wrong last sequence: %d", &last)
	return last, true
}

// inconclusive reports whether a try that has failed with err may have landed. The call
// counts tries without an answer itself. Three errors rule it out: the try was not sent,
// reached no leader, or met another write to its key.
func inconclusive(err error) bool {
	return !errors.Is(err, errNoAnswer) && !errors.Is(err, nats.ErrDisconnected) &&
		!errors.Is(err, nats.ErrNoResponders) && !hasCode(err, server.JSStreamWrongLastSequenceConstantErr)
}

type acknowledgement struct{ Seq uint64 }

// beyond returns the sequence, which must follow all that the node knew before it
// asked. If it does not, replicas have lost messages or were put back in time.
func (a acknowledgement) beyond(known uint64) (uint64, error) {
	if a.Seq <= known {
		return 0, fmt.Errorf("%w: it is at message %d, and this node has already applied %d", errRewound, a.Seq, known)
	}
	return a.Seq, nil
}
