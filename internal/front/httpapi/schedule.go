package httpapi

import (
	"context"
	"errors"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

// Schedules sends prompts to sessions at later times.
type Schedules interface {
	Create(ctx context.Context, n session.NewSchedule) (session.Schedule, error)
	List(ctx context.Context, session string) ([]session.Schedule, error)
	// Owner returns a schedule's user, whoever asks.
	Owner(ctx context.Context, id string) (string, error)
	Get(ctx context.Context, id string) (session.Schedule, error)
	Pause(ctx context.Context, id string) (session.Schedule, error)
	Resume(ctx context.Context, id string) (session.Schedule, error)
	Delete(ctx context.Context, id string) error
}

func scheduleRoutes() []route {
	const all = "/api/experimental/schedule"
	const one = all + "/{scheduleID}"
	return []route{
		jsonRoute(inputOwner, "POST "+all, "experimental.schedule.create", "Schedule a prompt", (*Server).createSchedule),
		jsonRoute(inputOwner, "GET "+all, "experimental.schedule.list", "List a session's schedules, oldest first", (*Server).listSchedules),
		jsonRoute(scheduleOwner, "GET "+one, "experimental.schedule.get", "Get a schedule", onSchedule(Schedules.Get)),
		jsonRoute(scheduleOwner, "POST "+one+"/pause", "experimental.schedule.pause", "Pause a schedule", onSchedule(Schedules.Pause)),
		jsonRoute(scheduleOwner, "POST "+one+"/resume", "experimental.schedule.resume", "Resume a schedule", onSchedule(Schedules.Resume)),
		noContentRoute(scheduleOwner, "DELETE "+one, "experimental.schedule.delete", "Delete a schedule", (*Server).deleteSchedule),
	}
}

type inSchedule struct {
	Schedule string `path:"scheduleID" prefix:"sch_"`
}

type scheduleQuery struct {
	Session string `query:"sessionID" prefix:"ses" doc:"The session. It is required."`
}

type oneSchedule = protocol.Data[protocol.Schedule]

func (s *Server) createSchedule(ctx context.Context, in struct{ Body protocol.NewSchedule }) (oneSchedule, error) {
	b := in.Body
	for _, c := range []*protocol.NewCondition{b.If, b.Until} {
		if c != nil && c.Code != nil {
			return oneSchedule{}, invalid(protocol.KindSchedule,
				`Troupe has no Code Mode, so a condition cannot be code. Give a shell command as "run".`)
		}
	}
	n := session.NewSchedule{
		Session: b.SessionID,
		Name:    b.Name,
		Prompt:  b.Prompt,
		If:      conditionFrom(b.If),
		Until:   conditionFrom(b.Until),
		Ends:    b.Ends,
	}
	if w := b.When; w != nil {
		n.When = session.When{In: w.In, At: w.At, Every: w.Every, Cron: w.Cron, Zone: w.Zone}
	}
	made, err := s.host.Schedules.Create(ctx, n)
	return data(scheduleOf(made)), scheduleError(err, b.SessionID)
}

func (s *Server) listSchedules(ctx context.Context, in scheduleQuery) (protocol.Data[[]protocol.Schedule], error) {
	if in.Session == "" {
		return protocol.Data[[]protocol.Schedule]{}, invalidAt(protocol.KindQuery, "Missing key", `["sessionID"]`)
	}
	all, err := s.host.Schedules.List(ctx, in.Session)
	return data(each(all, scheduleOf)), scheduleError(err, in.Session)
}

// onSchedule returns the handler that calls a method, and answers with the schedule.
func onSchedule(
	method func(Schedules, context.Context, string) (session.Schedule, error),
) func(*Server, context.Context, inSchedule) (oneSchedule, error) {
	return func(s *Server, ctx context.Context, in inSchedule) (oneSchedule, error) {
		got, err := method(s.host.Schedules, ctx, in.Schedule)
		return data(scheduleOf(got)), scheduleError(err, in.Schedule)
	}
}

func (s *Server) deleteSchedule(ctx context.Context, in inSchedule) error {
	return scheduleError(s.host.Schedules.Delete(ctx, in.Schedule), in.Schedule)
}

// scheduleError gives an error OpenCode's shape. id is the session or the schedule that the request names.
func scheduleError(err error, id string) error {
	switch {
	case errors.Is(err, session.ErrUnknownSchedule):
		e := notFound(protocol.TagScheduleNotFound, "Schedule", id)
		e.ScheduleID = id
		return e
	case errors.Is(err, session.ErrNotFound):
		return noSession(id)
	case errors.Is(err, session.ErrInvalid):
		return invalid(protocol.KindSchedule, err.Error())
	}
	return err
}

func conditionFrom(c *protocol.NewCondition) *session.Condition {
	if c == nil {
		return nil
	}
	return &session.Condition{Run: c.Run, Is: c.Is, Matches: c.Matches, Changes: c.Changes}
}

func conditionOf(c *session.Condition) *protocol.ShellCondition {
	if c == nil {
		return nil
	}
	return &protocol.ShellCondition{Type: "shell", Condition: *c}
}

func slotsOf(w session.When) protocol.Slots {
	slots := protocol.Slots{Type: "cron", In: w.In, At: w.At, Every: w.Every, Cron: w.Cron, Zone: w.Zone}
	switch {
	case w.In != "":
		slots.Type = "in"
	case w.At != "":
		slots.Type = "at"
	case w.Every != "":
		slots.Type = "every"
	}
	return slots
}

func scheduleOf(s session.Schedule) protocol.Schedule {
	return protocol.Schedule{
		ID:            s.ID,
		SessionID:     s.Session,
		Name:          s.Name,
		When:          slotsOf(s.When),
		Zone:          s.Zone,
		If:            conditionOf(s.If),
		Until:         conditionOf(s.Until),
		Action:        protocol.ScheduleAction{Type: "prompt", Prompt: s.Prompt},
		Status:        s.Status,
		NextDueAt:     s.Due,
		EndsAt:        s.EndsAt,
		RemainingRuns: s.Remaining,
		RunCount:      s.Runs,
		LastFiredAt:   s.Fired,
		LastOutcome:   s.Outcome,
		LastOutput:    s.Output,
		Time:          protocol.ScheduleTime{Created: s.Created, Updated: s.Updated},
	}
}
