package uplink

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/relay/wire"
)

// titleBatch is how many titles are reported between two heartbeats.
const titleBatch = 64

// titles is what the reader of frames and the reporter of titles share.
//
// A title goes out by HTTP and comes in by the socket, so a report can overtake a
// rename that the relay sent before it. Adopting that rename would leave each end
// with the other's title. So a report lies between two acknowledged heartbeats,
// and no rename of that session is adopted between them:
//
//  1. After the first, the relay sees no heartbeat with an older title, which it
//     could take for the adoption of a new rename.
//  2. After the second, no rename from before the report is on its way.
//
// A rename that came after the report still stands, and the relay repeats it.
type titles struct {
	// due is raised when there may be something to report or to register.
	due await.Flag

	// adopting is held while a rename is adopted, so a report reads the title after that.
	adopting sync.Mutex
	// reporting lists the sessions whose titles are being reported, and skipped says
	// that a rename of one of them was ignored. adopting guards both.
	reporting []session.Info
	skipped   bool

	mu           sync.Mutex
	unregistered []string
}

// register names the claimed sessions that the relay has yet to be told of.
func (t *titles) register(ids []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unregistered = ids
	if len(ids) > 0 {
		t.due.Raise()
	}
}

func (t *titles) takeUnregistered() (ids []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	ids = t.unregistered
	t.unregistered = nil
	return ids
}

// setReporting replaces the list of sessions whose renames are ignored. It reports whether any
// rename was ignored under the previous list.
func (t *titles) setReporting(sessions []session.Info) (skipped bool) {
	t.adopting.Lock()
	defer t.adopting.Unlock()
	skipped = t.skipped
	t.reporting = sessions
	t.skipped = false
	return skipped
}

// adopt applies a rename from the relay. It runs in the read loop, because it must finish
// before the next heartbeat's ack is handled. If it fails, the relay repeats the rename.
func (u *uplink) adopt(ctx context.Context, data json.RawMessage) {
	var renamed wire.Renamed
	if err := json.Unmarshal(data, &renamed); err != nil || fitTitle(renamed.Title) == "" {
		return
	}
	t := &u.titles
	t.adopting.Lock()
	defer t.adopting.Unlock()
	if slices.ContainsFunc(t.reporting, func(info session.Info) bool { return info.ID == renamed.SessionID }) {
		t.skipped = true
		return
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, _, err := u.owned(ctx, renamed.SessionID)
	if err == nil {
		err = u.relayed.Adopt(ctx, renamed.SessionID, fitTitle(renamed.Title))
	}
	if err != nil && !errors.Is(err, errNotOwned) {
		u.Logger.Warn("cannot adopt a title", zap.String("session", renamed.SessionID), zap.Error(err))
	}
}

// syncTitles reports the titles that the journal lists as unsynced and the sessions that
// were deleted, and registers the claimed sessions, in one round after another.
func (u *uplink) syncTitles(ctx context.Context) {
	r := &retries{delays: u.Timing.Retry, log: u.Logger, failed: map[task]retry{}}
	for wait := r.delays.Max; ctx.Err() == nil; {
		select {
		case <-u.titles.due:
		case <-time.After(wait):
		case <-ctx.Done():
		}
		r.begin(time.Now())
		if err := u.reportUnsynced(ctx, r); err != nil && ctx.Err() == nil {
			u.Logger.Warn("cannot look for titles to report", zap.Error(err))
		}
		if err := u.forgetDeleted(ctx, r); err != nil && ctx.Err() == nil {
			u.Logger.Warn("cannot look for deleted sessions to report", zap.Error(err))
		}
		for _, id := range u.titles.takeUnregistered() {
			r.try(ctx, task{session: id}, func(ctx context.Context) error {
				info, err := u.host.Info(ctx, id)
				if err != nil || info.Remote.Registered == u.registration(info) {
					return err
				}
				return u.register(ctx, info)
			})
		}
		wait = r.end(time.Now())
		await.Sleep(ctx, u.Timing.BatchGap)
	}
}

func (u *uplink) reportUnsynced(ctx context.Context, r *retries) error {
	for after := (session.Info{}); !r.halted; {
		page, err := u.relayed.Unsynced(after, titleBatch)
		if err != nil || len(page) == 0 {
			return err
		}
		after = page[len(page)-1]
		page = slices.DeleteFunc(page, func(info session.Info) bool {
			_, attached := u.attached.Load(info.ID)
			if u.interactive() && !attached {
				return true
			}
			return !r.admit(taskOf(info))
		})
		if len(page) > 0 {
			if err := u.reportBatch(ctx, r, page); err != nil {
				return err
			}
		}
	}
	return nil
}

func taskOf(info session.Info) task { return task{session: info.ID, title: info.Title} }

func (u *uplink) reportBatch(ctx context.Context, r *retries, batch []session.Info) error {
	if err := u.announce(ctx, ""); err != nil {
		return err
	}
	u.titles.setReporting(batch)
	for _, info := range batch {
		r.try(ctx, taskOf(info), func(ctx context.Context) error { return u.report(ctx, info) })
	}
	err := u.announce(ctx, "")
	skipped := u.titles.setReporting(nil)
	if skipped && err == nil {
		err = u.announce(ctx, "") // The relay repeats a rename with each heartbeat.
	}
	return err
}

// report posts the title that a session was listed with, if that is still unsynced.
func (u *uplink) report(ctx context.Context, listed session.Info) error {
	info, err := u.ensureRegistered(ctx, listed.ID)
	var outcome session.TitleSynced
	if err == nil {
		if info.Remote.Unsynced == 0 || info.Title != listed.Title {
			return nil
		}
		outcome, err = u.postTitle(ctx, info)
	}
	if isPermanent(err) {
		u.Logger.Warn("the relay refuses a title for good", zap.String("session", info.ID), zap.Error(err))
	} else if err != nil {
		return err
	}
	return u.relayed.SyncTitle(ctx, info.ID, info.Remote.Unsynced, outcome)
}

// ensureRegistered registers a session with the relay if needed, and returns its latest info.
// A refused organization is no error here, since the title can be reported without one.
func (u *uplink) ensureRegistered(ctx context.Context, id string) (session.Info, error) {
	info, err := u.host.Info(ctx, id)
	if err != nil || info.Remote.Registered.Relay == u.URL {
		return info, err
	}
	if err := u.register(ctx, info); err != nil && !errors.Is(err, errOrgRefused) {
		return info, err
	}
	return u.host.Info(ctx, id)
}

func (u *uplink) postTitle(ctx context.Context, info session.Info) (outcome session.TitleSynced, err error) {
	title := wire.Title{Title: fitTitle(info.Title), Generated: info.Remote.Origin == session.Generated}
	if wire.IsDefaultTitle(title.Title) {
		return outcome, nil
	}
	var answer wire.Titled
	err = u.relay.post(ctx, wire.PathTitle(info.ID), title, &answer)
	if statusOf(err) == http.StatusNotFound {
		_ = u.register(ctx, info) // The relay has forgotten it. The next try shows whether this helped.
	}
	if err == nil && answer.Applied {
		outcome.Title = title.Title
	}
	return outcome, err
}
