package webhook

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/base/backoff"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

const (
	// maxSending bounds the requests under way. One that fails keeps its place for
	// failurePause, so a receiver that is down gets maxSending requests a second,
	// however many notices wait.
	maxSending   = 8
	failurePause = time.Second
	// The list is read every pollInterval, or at once after a batch of maxBatch.
	pollInterval = 250 * time.Millisecond
	maxBatch     = 256

	// A notice's delay doubles from firstDelay to maxDelay. It is given up at the
	// first failure after maxAge.
	firstDelay = 2 * time.Second
	maxDelay   = time.Hour
	maxAge     = 72 * time.Hour
	// landingTime is how long after its notice an event may be expected at any moment.
	landingTime = 10 * time.Second
)

// The results that a [Sender] counts.
const (
	Delivered = "delivered"
	Failed    = "failed"
	Abandoned = "abandoned"
)

var errNotLanded = errors.New("its event is not in the journal yet")

// Sender empties the outboxes of a journal. All its fields are required.
type Sender struct {
	Receiver *Receiver
	Journal  port.Journal
	// Replay is [port.Inside.Replay].
	Replay func(id string, from uint64, visit func(session.Event) bool) error
	// Count is told the result of each attempt.
	Count  func(result string)
	Logger *zap.Logger
}

// Run sends what is due until ctx ends.
func (s *Sender) Run(ctx context.Context) {
	var (
		slots      = make(chan struct{}, maxSending)
		busy       sync.Map
		sending    sync.WaitGroup
		nextMarker time.Time
	)
	defer s.Receiver.http.CloseIdleConnections()
	defer sending.Wait()
	for ctx.Err() == nil {
		if now := time.Now(); now.After(nextMarker) {
			nextMarker, _ = mark(s.Journal, now) // After a failure it is due again. The host says why.
		}
		due := s.due(&busy)
		for _, id := range due {
			select {
			case slots <- struct{}{}:
			case <-ctx.Done():
				return
			}
			busy.Store(id, nil)
			sending.Go(func() {
				s.empty(ctx, id)
				busy.Delete(id)
				<-slots
			})
		}
		if len(due) < maxBatch {
			await.Sleep(ctx, pollInterval)
		}
	}
}

// due returns the sessions whose outboxes are due, the longest first.
func (s *Sender) due(busy *sync.Map) (ids []string) {
	now := time.Now().UnixMilli()
	err := s.Journal.List(persistence.ListQuery{Scope: dueList}, func(at persistence.Position, _ []byte) bool {
		id := strings.TrimPrefix(at.Stream, streamPrefix)
		if _, taken := busy.Load(id); !taken && at.Time <= now {
			ids = append(ids, id)
		}
		return at.Time <= now && len(ids) < maxBatch
	})
	if err != nil {
		s.Logger.Debug("cannot list the webhooks that are due", zap.Error(err)) // The host says why.
		return nil
	}
	return ids
}

// empty sends a session's notices until one has to wait.
func (s *Sender) empty(ctx context.Context, id string) {
	for more := true; more && ctx.Err() == nil; {
		var err error
		if more, err = s.sendFirst(ctx, id); err != nil && ctx.Err() == nil {
			s.Logger.Warn("a webhook was not delivered", zap.String("session", id), zap.Error(err))
			await.Sleep(ctx, failurePause)
		}
	}
}

// sendFirst reports whether another notice may follow at once.
func (s *Sender) sendFirst(ctx context.Context, id string) (more bool, _ error) {
	var read outbox
	err := change(s.Journal, id, func(o *outbox) error {
		read = *o
		if o.first == nil && o.head.Next > 0 { // It is damaged.
			return o.advance(0)
		}
		return nil
	})
	n := read.first
	if err != nil || n == nil || read.Due.Time().After(time.Now()) {
		return false, err
	}
	happened, failure := s.firstHappened(id, &read)
	if errors.Is(failure, errNotLanded) && time.Since(n.Time.Time()) < landingTime {
		await.Sleep(ctx, pollInterval/10) // A full batch of these must not spin.
		return false, nil
	}
	if happened {
		failure = s.Receiver.post(ctx, n)
	}
	if failure != nil && ctx.Err() != nil {
		return false, nil //nolint:nilerr // The next sender tries it again.
	}
	err = s.settle(id, n, happened, failure)
	return failure == nil && err == nil && read.second > 0, errors.Join(failure, err)
}

// settle records an attempt at n, which was sent if its event had happened.
func (s *Sender) settle(id string, n *notice, sent bool, failure error) error {
	now := time.Now()
	expired := now.Sub(n.Time.Time()) > maxAge
	err := change(s.Journal, id, func(o *outbox) error {
		switch {
		case o.first == nil || o.first.ID != n.ID: // Another sender has.
			return nil
		case failure == nil || expired:
			return o.advance(session.Millis(now.UnixMilli()))
		}
		return o.postpone(session.Millis(now.Add(delay(o.Attempts)).UnixMilli()))
	})
	switch {
	case failure != nil && expired:
		s.Logger.Error("a webhook is given up", zap.String("session", id), zap.String("id", n.ID))
		s.Count(Abandoned)
	case sent && failure != nil:
		s.Count(Failed)
	case sent:
		s.Count(Delivered)
	}
	return err
}

// firstHappened is [Sender.happened] for an outbox's first notice. Its event never
// will once that of a later notice has, though a crash or a restore may have left
// the session's journal too short to show that.
func (s *Sender) firstHappened(id string, o *outbox) (bool, error) {
	if found, err := s.happened(id, o.first); !errors.Is(err, errNotLanded) {
		return found, err
	}
	overtakers, err := o.overtakers()
	if err != nil {
		return false, err
	}
	for _, n := range overtakers {
		if found, _ := s.happened(id, n); !found { // After an error, the next attempt looks again.
			continue
		}
		// Both may have landed since the first look.
		if found, err := s.happened(id, o.first); !errors.Is(err, errNotLanded) {
			return found, err
		}
		return false, nil
	}
	return false, errNotLanded
}

// happened reports whether the event that n tells of is in the session's journal.
// The notice was written first, so another event may have taken that place.
func (s *Sender) happened(id string, n *notice) (found bool, _ error) {
	head, err := s.Journal.Head(id)
	switch {
	case err != nil:
		return false, err
	case head.Erased:
		return true, nil // Nobody can tell any more, and nearly every event lands.
	case head.Next <= n.Seq:
		return false, errNotLanded
	}
	err = s.Replay(id, n.Seq, func(e session.Event) bool {
		found = e.Time == n.Time && e.Data.EventType() == n.Event
		return false
	})
	if errors.Is(err, session.ErrNotFound) || errors.Is(err, persistence.ErrCorrupt) {
		return true, nil
	}
	return found && err == nil, err
}

// delay returns the wait after a failure that follows so many earlier ones.
func delay(earlierFailures int) time.Duration {
	// The jitter lets notices that failed together drift apart.
	return backoff.Policy{Min: firstDelay, Max: maxDelay, Jitter: 0.25}.Delay(earlierFailures + 1)
}
