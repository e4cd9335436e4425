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
	// For appendWindow after a notice is written, its event's append may still be under way,
	// so a missing event does not count as a failed attempt.
	appendWindow = 10 * time.Second
)

// The results that a [Sender] counts.
const (
	Delivered = "delivered"
	Failed    = "failed"
	Abandoned = "abandoned"
)

var errNotJournaled = errors.New("its event is not in the journal yet")

// Sender empties the outboxes of a journal. All its fields are required.
type Sender struct {
	Receiver *Receiver
	Journal  port.Journal
	// Replay visits a session's events from a sequence number on, until visit returns false.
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
			// After a failure the marker is due again at once. The host logs the journal's errors.
			nextMarker, _ = mark(s.Journal, now)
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
				s.sendAll(ctx, id)
				busy.Delete(id)
				<-slots
			})
		}
		if len(due) < maxBatch {
			await.Sleep(ctx, pollInterval)
		}
	}
}

// due returns the sessions whose outboxes are due and not busy, the most overdue first.
func (s *Sender) due(busy *sync.Map) (ids []string) {
	now := time.Now().UnixMilli()
	err := s.Journal.List(persistence.ListQuery{Scope: dueList}, func(at persistence.Position, _ []byte) bool {
		if at.Time > now {
			return false
		}
		id := strings.TrimPrefix(at.Stream, streamPrefix)
		if _, taken := busy.Load(id); !taken {
			ids = append(ids, id)
		}
		return len(ids) < maxBatch
	})
	if err != nil {
		s.Logger.Debug("cannot list the webhooks that are due", zap.Error(err)) // The host logs the journal's errors.
		return nil
	}
	return ids
}

// sendAll sends a session's notices until one has to wait.
func (s *Sender) sendAll(ctx context.Context, id string) {
	for ctx.Err() == nil {
		more, err := s.sendFirst(ctx, id)
		if err != nil && ctx.Err() == nil {
			s.Logger.Warn("a webhook was not delivered", zap.String("session", id), zap.Error(err))
			await.Sleep(ctx, failurePause)
		}
		if !more {
			return
		}
	}
}

// sendFirst makes an attempt at a session's first notice, if that is due. It reports whether
// another notice may follow at once.
func (s *Sender) sendFirst(ctx context.Context, id string) (more bool, _ error) {
	box, err := s.readOutbox(id)
	if err != nil {
		return false, err
	}
	n := box.first
	if n == nil || box.Due.Time().After(time.Now()) {
		return false, nil
	}
	happened, failure := s.firstHappened(id, &box)
	if errors.Is(failure, errNotJournaled) && time.Since(n.Time.Time()) < appendWindow {
		await.Sleep(ctx, pollInterval/10) // Run does not pause after a full batch, and must not spin on these.
		return false, nil
	}
	if happened {
		failure = s.Receiver.post(ctx, n)
	}
	if failure != nil && ctx.Err() != nil {
		return false, nil //nolint:nilerr // The next sender tries it again.
	}
	err = s.recordAttempt(id, n, happened, failure)
	if err = errors.Join(failure, err); err != nil {
		return false, err
	}
	return box.second > 0, nil
}

// readOutbox returns a session's outbox. One that has records but no notice is damaged, and is erased.
func (s *Sender) readOutbox(id string) (box outbox, err error) {
	err = change(s.Journal, id, func(o *outbox) error {
		box = *o
		if o.first == nil && o.head.Next > 0 {
			return o.advance(0)
		}
		return nil
	})
	return box, err
}

// recordAttempt drops n from its outbox or postpones it, and counts the result. A notice that
// was neither sent nor failed is one whose event never happened.
func (s *Sender) recordAttempt(id string, n *notice, sent bool, failure error) error {
	now := time.Now()
	expired := now.Sub(n.Time.Time()) > maxAge
	err := change(s.Journal, id, func(o *outbox) error {
		switch {
		case o.first == nil || o.first.ID != n.ID: // Another sender has dropped it.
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

// firstHappened is [Sender.happened] for an outbox's first notice.
//
// After a crash or a restore, the session's journal may end before the place of that notice's
// event, and stay that short. If a later notice's event has been journaled at an earlier place,
// the first one's never will be, so the sender need not wait for it.
func (s *Sender) firstHappened(id string, o *outbox) (bool, error) {
	if found, err := s.happened(id, o.first); !errors.Is(err, errNotJournaled) {
		return found, err
	}
	later, err := o.superseding()
	if err != nil {
		return false, err
	}
	for _, n := range later {
		if found, _ := s.happened(id, n); !found { // After an error, the next attempt looks again.
			continue
		}
		// Both events may have been journaled since the first look.
		if found, err := s.happened(id, o.first); !errors.Is(err, errNotJournaled) {
			return found, err
		}
		return false, nil
	}
	return false, errNotJournaled
}

// happened reports whether the event that n reports is in the session's journal.
// The notice was written first, so another event may have taken that place.
func (s *Sender) happened(id string, n *notice) (found bool, _ error) {
	if n.Event == "" {
		return true, nil // A task's notice is written after its end.
	}
	head, err := s.Journal.Head(id)
	switch {
	case err != nil:
		return false, err
	case head.Erased:
		return true, nil // It cannot be checked any more, and nearly every append succeeds.
	case head.Next <= n.Seq:
		return false, errNotJournaled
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
