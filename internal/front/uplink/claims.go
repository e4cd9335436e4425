package uplink

import (
	"cmp"
	"context"
	"maps"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/relay/wire"
	"github.com/troupe/troupe/internal/workspace"
)

const (
	// maxStatuses limits the sessions whose status is read one by one, because they are watched or
	// busy. The rest of a heartbeat is kept for the most recently updated sessions.
	maxStatuses = wire.MaxSessions * 3 / 4
	// maxListed limits the entries of the session list that are read to find recent sessions.
	maxListed = 16 * wire.MaxSessions
	// maxGitText bounds a checkout's URL and branch.
	maxGitText = 256
)

// selection is the choice of sessions for one heartbeat.
type selection struct {
	*uplink
	activities map[string]port.Activity
	seen       map[string]bool
	chosen     []session.Status
}

// claims chooses the root sessions that a heartbeat has room for: focus, those
// that viewers watch, those that wait for a person, those at work, and then the
// most recently updated.
func (u *uplink) claims(ctx context.Context, focus string) ([]wire.Session, error) {
	activities, err := u.relayed.Activities()
	if err != nil {
		return nil, err
	}
	r := selection{uplink: u, activities: activities, seen: map[string]bool{"": true}}
	r.readStatuses(ctx, slices.Concat([]string{focus}, u.feed.subscribed(), r.candidates()))
	if err := r.fill(ctx); err != nil {
		return nil, err
	}
	slices.SortFunc(r.chosen, func(a, b session.Status) int {
		return cmp.Or(cmp.Compare(b.Info.Updated, a.Info.Updated), cmp.Compare(a.Info.ID, b.Info.ID))
	})
	sessions := make([]wire.Session, len(r.chosen))
	var unregistered []string
	for i, s := range r.chosen {
		git := u.heartbeats.checkouts.of(u.offer.Checkouts.Local(s.Info.Directory))
		sessions[i] = wire.Session{
			ID:        s.Info.ID,
			Status:    statusFor(s.Requests, activities[s.Info.ID]),
			Title:     claimedTitle(s.Info),
			GitURL:    git.url,
			GitBranch: git.branch,
			Platform:  runtime.GOOS,
		}
		if s.Info.Remote.Registered != u.registration(s.Info) {
			unregistered = append(unregistered, s.Info.ID)
		}
	}
	u.titles.register(unregistered)
	return sessions, nil
}

// candidates returns the sessions whose statuses are worth reading, the most urgent first.
func (r *selection) candidates() (ids []string) {
	if r.interactive() {
		for id := range r.attached.Range {
			ids = append(ids, id.(string))
		}
		return ids
	}
	rank := func(id string) int {
		a := r.activities[id]
		switch {
		case a.Asking:
			return 0
		case a.Busy:
			return 1
		}
		return 2
	}
	return slices.SortedFunc(maps.Keys(r.activities), func(a, b string) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b))
	})
}

// readStatuses reads the status of each session and of its ancestors. One that does not
// answer in time may still be added from the list.
func (r *selection) readStatuses(ctx context.Context, ids []string) {
	ctx, cancel := context.WithTimeout(ctx, r.Timing.Status)
	defer cancel()
	for _, id := range ids {
		for !r.seen[id] && len(r.seen) <= maxStatuses {
			status, err := r.host.Status(ctx, id)
			if err != nil {
				break
			}
			r.consider(status)
			id = status.Info.Parent
		}
	}
}

// fill adds the most recently updated sessions. It reads them from the list, so it activates
// none of them.
func (r *selection) fill(ctx context.Context) error {
	q := session.ListQuery{Limit: wire.MaxSessions}
	for listed := 0; listed < maxListed && len(r.chosen) < wire.MaxSessions; listed += q.Limit {
		page, err := r.host.List(ctx, q)
		for _, info := range page {
			r.consider(session.Status{Info: info})
			q.AfterID = info.ID
			q.AfterUpdated = info.Updated
		}
		if len(page) < q.Limit || r.interactive() {
			return err
		}
	}
	return nil
}

// consider chooses a session if viewers may see it and the heartbeat has room.
func (r *selection) consider(s session.Status) {
	if r.seen[s.Info.ID] {
		return
	}
	r.seen[s.Info.ID] = true
	listed := s.Info.Parent == "" && (s.Info.Archived == 0 || r.interactive())
	if listed && r.offered(s.Info) && len(r.chosen) < wire.MaxSessions {
		r.chosen = append(r.chosen, s)
	}
}

func statusFor(requests []session.Request, a port.Activity) string {
	switch {
	case slices.ContainsFunc(requests, func(r session.Request) bool { return len(r.Questions) == 0 }):
		return wire.StatusPermission
	case len(requests) > 0:
		return wire.StatusQuestion
	case a.Retrying:
		return wire.StatusRetry
	case a.Busy:
		return wire.StatusBusy
	}
	return wire.StatusIdle
}

// claimedTitle gives an untitled session the default title that relays know.
func claimedTitle(info session.Info) string {
	return cmp.Or(fitTitle(info.Title), "New session - "+info.Created.Time().UTC().Format("2006-01-02T15:04:05.000Z"))
}

// fitTitle returns a title as a relay would store it.
func fitTitle(title string) string {
	return strings.TrimSpace(wire.Clip(strings.TrimSpace(title), wire.MaxTitle))
}

type checkout struct{ url, branch string }

// checkouts caches each directory's Git URL and branch for one heartbeat interval.
type checkouts struct {
	since time.Time
	known map[string]checkout
}

func (c *checkouts) of(directory string) checkout {
	if time.Since(c.since) >= wire.HeartbeatInterval {
		*c = checkouts{since: time.Now(), known: map[string]checkout{}}
	}
	git, known := c.known[directory]
	if known {
		return git
	}
	if at, err := workspace.Resolve(directory); err == nil && at.Git {
		branch, _ := at.Branches()
		git = checkout{url: wire.Clip(at.Origin(), maxGitText), branch: wire.Clip(branch, maxGitText)}
	}
	c.known[directory] = git
	return git
}
