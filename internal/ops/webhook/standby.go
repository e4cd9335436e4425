package webhook

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

const (
	// A sender leaves a marker in the journal every markerInterval. Each is a stream
	// of its own, so that two journals can be merged, and markerList holds them by
	// when they expire.
	markerPrefix   = "webhooks-sender_"
	markerList     = "webhooks-senders"
	markerInterval = 12 * time.Hour
	// markerLife keeps notices coming for at least maxAge after a sender has stopped.
	markerLife = maxAge + markerInterval
	// standbyPoll is how often a node looks whether another has begun to send.
	standbyPoll = 15 * time.Second
)

// Standby makes notices on a host that has no receiver, such as that of `troupe run`,
// if the journal has had a sender recently. The next sender delivers them.
//
// The zero value is ready for use, and safe for concurrent use.
type Standby struct {
	// expiry is when the latest marker expires, and nil until that is known.
	expiry atomic.Pointer[time.Time]
}

// Announce is the package's [Announce], if notices are wanted.
func (s *Standby) Announce(j port.Journal, info *session.Info, events []session.Event) error {
	if s.expiry.Load() == nil {
		if len(noticesOf(info, events)) == 0 {
			return nil
		}
		s.refresh(j)
	}
	if !s.wanted() {
		return nil
	}
	return Announce(j, info, events)
}

// wanted also holds if the markers cannot be read, since a needless notice is better than a lost one.
func (s *Standby) wanted() bool {
	expiry := s.expiry.Load()
	return expiry == nil || !time.Now().After(*expiry)
}

// Follow keeps up with the senders on a cluster's other nodes until ctx ends.
func (s *Standby) Follow(ctx context.Context, j port.Journal) {
	for {
		await.Sleep(ctx, standbyPoll)
		if ctx.Err() != nil {
			return
		}
		s.refresh(j)
	}
}

// refresh reads the latest marker. After an error it keeps what it knew.
func (s *Standby) refresh(j port.Journal) {
	if expiry, err := latestExpiry(j); err == nil {
		s.expiry.Store(&expiry)
	}
}

// latestExpiry returns the zero time if the journal has no marker.
func latestExpiry(j port.Journal) (expiry time.Time, err error) {
	latestFirst := persistence.ListQuery{Scope: markerList, Descending: true}
	err = j.List(latestFirst, func(at persistence.Position, _ []byte) bool {
		expiry = time.UnixMilli(at.Time)
		return false
	})
	return expiry, err
}

// mark tells hosts without a receiver that this journal has a sender, unless a recent
// marker says so. It returns when the next marker is due.
func mark(j port.Journal, now time.Time) (next time.Time, err error) {
	expiry, err := latestExpiry(j)
	if err != nil {
		return next, err
	}
	if next := expiry.Add(-maxAge); next.After(now) {
		return next, nil
	}
	err = j.Append(&persistence.Commit{
		Stream:  ids.New(markerPrefix),
		Records: [][]byte{[]byte("{}")},
		Listing: &persistence.Listing{Time: now.Add(markerLife).UnixMilli(), Scopes: []string{markerList}},
	})
	if err != nil {
		return next, err
	}
	return now.Add(markerInterval), eraseExpiredMarkers(j, now)
}

func eraseExpiredMarkers(j port.Journal, now time.Time) error {
	var expired []string
	err := j.List(persistence.ListQuery{Scope: markerList}, func(at persistence.Position, _ []byte) bool {
		if at.Time < now.UnixMilli() {
			expired = append(expired, at.Stream)
		}
		return true
	})
	if err != nil {
		return err
	}
	for _, stream := range expired {
		head, err := j.Head(stream)
		if err != nil {
			return err
		}
		if err := j.Erase(stream, head.Epoch); err != nil {
			return err
		}
	}
	return nil
}
