package schedule

import (
	"context"
	"errors"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/record"
)

// edit changes a schedule. It may be called again, so it has no other effect.
type edit func(s *state, now session.Millis)

// advance takes a due schedule one stage on. It is due again until its slot has passed.
func (v *Service) advance(ctx context.Context, s state) error {
	caller, err := v.WithRole(s.Caller)
	if err != nil {
		return err
	}
	ctx = identity.With(ctx, caller)
	switch {
	case !caller.Sees(s.User):
		return v.step(ctx, s, func(s *state, _ session.Millis) {
			s.pause()
			s.Output = "It was made by " + caller.User + ", who is no longer an admin. Make it again."
		})
	case s.Firing != nil:
		return v.send(ctx, s)
	case s.Checking:
		// Whoever began the check has stopped before its answer was stored.
		return v.step(ctx, s, func(s *state, now session.Millis) { s.checkFailed(now, errCutShort) })
	}
	// A condition must not spend its one run on a session that cannot be reached or is held.
	if err := v.mayFire(ctx, s); err != nil {
		return v.turnedAway(ctx, s, err)
	}
	if s.condition() != nil {
		return v.check(ctx, s)
	}
	return v.step(ctx, s, func(s *state, now session.Millis) {
		if s.Status == session.ScheduleActive {
			s.fire(now, firing{Outcome: session.SlotFired})
		}
	})
}

func (v *Service) mayFire(ctx context.Context, s state) error {
	if err := v.Ready(); err != nil {
		return err
	}
	target, err := v.session(ctx, s.Session)
	if err != nil {
		return err
	}
	return s.guard().Check(target)
}

func (v *Service) check(ctx context.Context, s state) error {
	// Two nodes may both take themselves for the leader for a moment. Only one makes this change.
	var began bool
	r, err := v.table.Update(ctx, s.ID, func(stored *state) error {
		began = stored.Status == session.ScheduleActive && stored.atStageOf(s)
		if !began {
			return record.ErrUnchanged
		}
		stored.Checking = true
		stored.Retry = 0
		return nil
	})
	if err != nil || !began {
		return err
	}
	s = r.Value
	answer, err := op.Ask(ctx, v.Sessions, s.Session, op.Check{Command: s.condition().Run, Firing: s.guard()})
	switch {
	case err == nil:
		return v.step(ctx, s, func(s *state, now session.Millis) { s.checked(now, answer) })
	case errors.Is(err, session.ErrBusy), errors.Is(err, session.ErrNotFound):
		return v.turnedAway(ctx, s, err)
	case ctx.Err() != nil, op.Temporary(err), errors.Is(err, session.ErrConflict):
		err = errCutShort
	}
	return v.step(ctx, s, func(s *state, now session.Millis) { s.checkFailed(now, err) })
}

func (v *Service) send(ctx context.Context, s state) error {
	request, err := op.NewPrompt(s.prompt(), record.MaxBytes)
	if err == nil {
		request.Gated = true
		request.Firing = s.guard()
		_, err = op.Ask(ctx, v.Sessions, s.Session, request)
	}
	if err != nil {
		return v.turnedAway(ctx, s, err)
	}
	return v.step(ctx, s, (*state).fired)
}

// turnedAway stores what a session's error means for the slot.
func (v *Service) turnedAway(ctx context.Context, s state, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, session.ErrNotFound):
		return v.table.Delete(ctx, s.ID, nil)
	case errors.Is(err, session.ErrBusy):
		return v.step(ctx, s, func(s *state, now session.Millis) { s.refused(now, err.Error()) })
	case op.Temporary(err):
		return v.step(ctx, s, func(s *state, now session.Millis) { s.putOff(now, err.Error()) })
	}
	return v.step(ctx, s, func(s *state, now session.Millis) { s.rejected(now, err.Error()) })
}

// step makes an edit, unless the slot has left the stage at which it was seen. It outlasts
// ctx, so that a host which stops does not lose an answer that it has.
func (v *Service) step(ctx context.Context, seen state, e edit) error {
	_, err := v.change(context.WithoutCancel(ctx), seen.ID, func(s *state, now session.Millis) {
		if s.atStageOf(seen) {
			e(s, now)
		}
	})
	return err
}

func (s *state) atStageOf(seen state) bool {
	return s.Due == seen.Due && s.Checking == seen.Checking && (s.Firing == nil) == (seen.Firing == nil)
}
