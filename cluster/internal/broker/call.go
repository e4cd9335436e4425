package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/troupe/troupe/internal/base/backoff"
)

const (
	// A leader that steps down drops requests without a word, so a call is soon
	// sent again. The wait doubles with each silence.
	minAnswerWait = 250 * time.Millisecond
	maxAnswerWait = 2 * time.Second

	// maxAnswers is how many unread answers a call keeps. Any more count as lost.
	maxAnswers = 8
)

var errNoAnswer = errors.New("no leader answered")

// A replyTable hands answers to their calls.
type replyTable struct {
	prefix string

	mu    sync.Mutex
	count uint64
	calls map[string]chan *nats.Msg
}

func (s *replyTable) deliver(m *nats.Msg) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case s.calls[m.Subject] <- m:
	default:
	}
}

// A call is a request to JetStream that may be sent many times. Unlike with
// nats.go's requests, a late answer to an earlier try still counts, so that a
// slow leader leaves nothing in doubt.
type call struct {
	broker  *Broker
	request *nats.Msg
	answers chan *nats.Msg
	// unanswered counts the tries whose fate is unknown.
	unanswered int
}

// newCall prepares a call, which the caller must close.
func (b *Broker) newCall(request *nats.Msg) *call {
	c := &call{broker: b, request: request, answers: make(chan *nats.Msg, maxAnswers)}
	s := &b.replies
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count++
	request.Reply = s.prefix + strconv.FormatUint(s.count, 36)
	s.calls[request.Reply] = c.answers
	return c
}

func (c *call) close() {
	s := &c.broker.replies
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.calls, c.request.Reply)
}

// try decodes the next answer into reply. Unless one is waiting, it first sends
// the request.
func (c *call) try(ctx context.Context, reply any) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	wait := backoff.Policy{Min: minAnswerWait, Max: maxAnswerWait}.Delay(c.unanswered + 1)
	if len(c.answers) == 0 {
		err := c.broker.conn.PublishMsg(c.request)
		if errors.Is(err, nats.ErrReconnectBufExceeded) || errors.Is(err, nats.ErrHeadersNotSupported) {
			return nats.ErrDisconnected
		}
		c.unanswered++
		if err != nil {
			return err
		}
	}
	silence := time.NewTimer(wait)
	defer silence.Stop()
	select {
	case m := <-c.answers:
		c.unanswered = max(c.unanswered-1, 0)
		return decodeAnswer(m, reply)
	case <-silence.C:
		return errNoAnswer
	case <-ctx.Done():
		return ctx.Err()
	case <-c.broker.life.Done():
		return errClosed
	}
}

func decodeAnswer(m *nats.Msg, reply any) error {
	if len(m.Data) == 0 && m.Header.Get(statusHeader) == statusUnavailable {
		return nats.ErrNoResponders
	}
	var failure struct{ Error *server.ApiError }
	if err := json.Unmarshal(m.Data, &failure); err != nil {
		return err
	}
	if failure.Error != nil {
		return failure.Error
	}
	return json.Unmarshal(m.Data, reply)
}

// ask makes a request that is safe to repeat, and gives up at the first refusal
// or after maxAnswerWait of silence.
func (b *Broker) ask(ctx context.Context, request *nats.Msg, reply any) error {
	c := b.newCall(request)
	defer c.close()
	start := time.Now()
	for {
		err := c.try(ctx, reply)
		if !errors.Is(err, errNoAnswer) || time.Since(start) >= maxAnswerWait {
			return err
		}
	}
}

func hasCode(err error, code server.ErrorIdentifier) bool {
	failure, ok := errors.AsType[*server.ApiError](err)
	return ok && failure.ErrCode == uint16(code)
}

// retryBackoff paces the tries of a call that has failed.
var retryBackoff = backoff.Policy{Min: 2 * time.Millisecond, Max: 100 * time.Millisecond}

// pause waits before the next try. If there is to be none it says why, along
// with the cause of the last failure.
func (b *Broker) pause(ctx context.Context, failures int, cause error) error {
	select {
	case <-time.After(retryBackoff.Delay(failures + 1)):
		return nil
	case <-ctx.Done():
		if errors.Is(cause, ctx.Err()) {
			return cause
		}
		return fmt.Errorf("%w (last try: %s)", ctx.Err(), cause.Error())
	case <-b.life.Done():
		return errClosed
	}
}
