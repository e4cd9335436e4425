package schedule

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/schedule/slots"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/record"
)

// maxPerSession bounds a session's schedules. At the limit, a new one replaces the oldest that is done.
const maxPerSession = 256

// maxPerUser bounds the schedules of one user that are not done. It does not bind the built-in admin.
const maxPerUser = 1000

// userScope lists a user's schedules that are not done.
func userScope(user string) string { return "user/" + user }

// activeScope lists the schedules that are active. Each session's id is a scope too.
const activeScope = "active"

// Options configure a [Service]. All but Zone are required.
type Options struct {
	Records  *record.Store
	Sessions op.Sessions
	Leader   port.Leader
	// Ready returns why the host takes no new work, or nil.
	Ready func() error
	// WithRole gives a stored caller the role that their user has now.
	WithRole func(identity.Caller) (identity.Caller, error)
	// Zone is the time zone of the schedules that name none. The default is the machine's.
	Zone  string
	Clock clock.Clock
	Log   *zap.Logger
}

// Service keeps a host's schedules. It is safe for concurrent use.
type Service struct {
	Options
	table *record.Table[state]
}

// New returns a service that has read nothing. Nothing fires without [Service.Run].
func New(o Options) *Service {
	kind := record.Kind[state]{Name: "schedule", Index: indexOf, Restored: (*state).pause}
	return &Service{Options: o, table: record.NewTable(o.Records, kind)}
}

func indexOf(s *state) record.Index {
	index := record.Index{Scopes: []string{s.Session}, Due: s.wakeAt()}
	if s.Status == session.ScheduleActive {
		index.Scopes = append(index.Scopes, activeScope)
	}
	if s.User != "" && s.Status != session.ScheduleDone {
		index.Scopes = append(index.Scopes, userScope(s.User))
	}
	return index
}

// Create makes a schedule. It fails with [session.ErrForbidden] if a permission rule of the
// session denies the condition's command.
func (v *Service) Create(ctx context.Context, n session.NewSchedule) (session.Schedule, error) {
	if err := v.Ready(); err != nil {
		return session.Schedule{}, err
	}
	target, err := v.session(ctx, n.Session)
	if err != nil {
		return session.Schedule{}, err
	}
	s, err := newState(ids.New("sch_"), n, v.defaultZone(), v.now())
	if err != nil {
		return session.Schedule{}, fmt.Errorf("%w: %w", session.ErrInvalid, err)
	}
	s.User = target.Info.User
	s.Caller = identity.From(ctx).Stored()
	s.Caller.Command = ""
	if err := v.checkShare(s.User); err != nil {
		return session.Schedule{}, err
	}
	if err := v.makeRoom(ctx, n.Session); err != nil {
		return session.Schedule{}, err
	}
	if err := v.checkFirst(ctx, &s); err != nil {
		return session.Schedule{}, err
	}
	if _, _, err := v.table.Create(ctx, s.ID, s); err != nil {
		return session.Schedule{}, err
	}
	// A deletion of the session that has begun meanwhile may have missed this schedule.
	ctx = context.WithoutCancel(ctx)
	if _, err := v.session(ctx, n.Session); errors.Is(err, session.ErrNotFound) {
		return session.Schedule{}, errors.Join(err, v.table.Delete(ctx, s.ID, nil))
	}
	return s.Schedule, nil
}

// defaultZone returns a name, so that every node reads a schedule's times alike.
func (v *Service) defaultZone() string {
	if v.Zone != "" {
		return v.Zone
	}
	name, set := os.LookupEnv("TZ")
	if !set {
		name, _ = os.Readlink("/etc/localtime")
	}
	if _, inFolder, found := strings.Cut(name, "zoneinfo/"); found {
		name = inFolder
	}
	name = strings.TrimPrefix(name, ":")
	if _, err := slots.Zone(name); err != nil {
		return "UTC"
	}
	return name
}

func (v *Service) checkShare(user string) error {
	if user == "" {
		return nil
	}
	count, err := v.table.Count(userScope(user))
	if err != nil || count < maxPerUser {
		return err
	}
	return fmt.Errorf("%w: %s has %d schedules, which is the limit; delete one", session.ErrInvalid, user, count)
}

func (v *Service) makeRoom(ctx context.Context, id string) error {
	count, err := v.table.Count(id)
	if err != nil || count < maxPerSession {
		return err
	}
	all, err := v.list(id)
	if err != nil {
		return err
	}
	done := slices.IndexFunc(all, func(s session.Schedule) bool { return s.Status == session.ScheduleDone })
	if done < 0 {
		return fmt.Errorf("%w: the session has %d schedules, which is the limit; delete one", session.ErrInvalid, count)
	}
	return v.table.Delete(ctx, all[done].ID, nil)
}

// checkFirst asks the session's rules about the condition, and runs it if need be.
func (v *Service) checkFirst(ctx context.Context, s *state) error {
	if s.condition() == nil {
		return nil
	}
	check := op.Check{Command: s.condition().Run, Dry: true}
	answer, err := op.Ask(ctx, v.Sessions, s.Session, check)
	switch {
	case errors.Is(err, session.ErrNotFound), op.Temporary(err):
		return err
	case err != nil:
		return fmt.Errorf("%w: the condition cannot be run: %s", session.ErrInvalid, err.Error())
	case answer.Denial != "":
		return fmt.Errorf("%w: %s", session.ErrForbidden, answer.Denial)
	case !s.needsFirstCheck():
		return nil
	}
	check.Dry = false
	answer, err = op.Ask(ctx, v.Sessions, s.Session, check)
	if err != nil {
		s.Output = shortened(err.Error()) // The command may do better at the first slot.
		return ctx.Err()
	}
	s.checkedFirst(answer)
	return nil
}

// List returns a session's schedules, oldest first.
func (v *Service) List(ctx context.Context, id string) ([]session.Schedule, error) {
	if _, err := v.session(ctx, id); err != nil {
		return nil, err
	}
	return v.list(id)
}

func (v *Service) list(id string) ([]session.Schedule, error) {
	records, err := v.table.List(record.Query{Scope: id})
	all := make([]session.Schedule, len(records))
	for i, r := range records {
		all[i] = r.Value.Schedule
	}
	slices.SortStableFunc(all, func(a, b session.Schedule) int { return int(a.Created - b.Created) })
	return all, err
}

// Owner returns the user of a schedule's session, whoever asks.
func (v *Service) Owner(_ context.Context, id string) (string, error) {
	r, err := v.table.Get(id)
	return r.Value.User, orUnknown(id, err)
}

// Get returns a schedule. Like the methods below, it fails with [session.ErrUnknownSchedule]
// if the caller sees none with that id.
func (v *Service) Get(ctx context.Context, id string) (session.Schedule, error) {
	r, err := v.table.Get(id)
	if !identity.From(ctx).Sees(r.Value.User) && err == nil {
		return session.Schedule{}, orUnknown(id, session.ErrNotFound)
	}
	return r.Value.Schedule, orUnknown(id, err)
}

// Pause keeps a schedule from firing until it is resumed.
func (v *Service) Pause(ctx context.Context, id string) (session.Schedule, error) {
	return v.changeIfSeen(ctx, id, func(s *state, _ session.Millis) { s.pause() })
}

// Resume lets a paused schedule go on at its next slot. If it has only one, that fires even if it is past.
func (v *Service) Resume(ctx context.Context, id string) (session.Schedule, error) {
	return v.changeIfSeen(ctx, id, (*state).resume)
}

func (v *Service) changeIfSeen(ctx context.Context, id string, e edit) (session.Schedule, error) {
	if _, err := v.Get(ctx, id); err != nil {
		return session.Schedule{}, err
	}
	s, err := v.change(ctx, id, e)
	return s.Schedule, orUnknown(id, err)
}

// Delete removes a schedule.
func (v *Service) Delete(ctx context.Context, id string) error {
	_, err := v.Get(ctx, id)
	// Nobody knows whose a damaged one is, so only an admin can be rid of it.
	if errors.Is(err, session.ErrUnknownSchedule) || (err != nil && identity.From(ctx).Member()) {
		return err
	}
	return v.table.Delete(ctx, id, nil)
}

// StopUser pauses the schedules of a user's sessions, and stops the conditions that are running. It can be repeated.
func (v *Service) StopUser(ctx context.Context, id string) error {
	all, err := v.table.List(record.Query{Scope: userScope(id)})
	for _, r := range all {
		err = errors.Join(err, v.stop(ctx, r.ID))
	}
	return err
}

func (v *Service) stop(ctx context.Context, id string) error {
	s, err := v.change(ctx, id, func(s *state, _ session.Millis) { s.pause() })
	if err == nil && s.Checking {
		_, err = op.Ask(ctx, v.Sessions, s.Session, op.Interrupt{})
	}
	if errors.Is(err, session.ErrNotFound) {
		return nil
	}
	return err
}

// Forget removes the schedules of a session that is being deleted.
func (v *Service) Forget(ctx context.Context, id string) error {
	all, err := v.list(id)
	for _, s := range all {
		err = errors.Join(err, v.table.Delete(ctx, s.ID, nil))
	}
	return err
}

// Awaits reports whether a session has a schedule that will fire, or may have one.
func (v *Service) Awaits(id string) bool {
	all, err := v.list(id)
	return err != nil || slices.ContainsFunc(all, func(s session.Schedule) bool { return s.Status == session.ScheduleActive })
}

// change stores what an edit makes of a schedule, unless that is the same.
func (v *Service) change(ctx context.Context, id string, e edit) (state, error) {
	r, err := v.table.Update(ctx, id, func(s *state) error {
		before, now := *s, v.now()
		e(s, now)
		if reflect.DeepEqual(before, *s) {
			return record.ErrUnchanged
		}
		s.Updated = now
		return nil
	})
	return r.Value, err
}

func (v *Service) session(ctx context.Context, id string) (*lifecycle.State, error) {
	view, err := op.Ask(ctx, v.Sessions, id, op.Read{})
	if err == nil && view.State.Deleting {
		return nil, fmt.Errorf("%w: %s", session.ErrNotFound, id)
	}
	return view.State, err
}

func (v *Service) now() session.Millis { return session.Millis(v.Clock.Now().UnixMilli()) }

func orUnknown(id string, err error) error {
	if errors.Is(err, session.ErrNotFound) {
		return fmt.Errorf("%w: %.300q", session.ErrUnknownSchedule, id)
	}
	return err
}
