package lifecycle

import (
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
)

// ErrStale refuses a report on work that the session no longer waits for.
var ErrStale = errors.New("stale report")

// Command is a request or a report.
type Command interface {
	decide(d *decision) error
}

// Env is what a decision may know of the world.
type Env struct {
	*Policy
	Now session.Millis
	// Epoch is the owner's, and so is Node: its address in a cluster.
	Epoch uint64
	Node  string
	// Draining means that the owner starts no new work.
	Draining bool
	// Daily means that the host has a budget for the day.
	Daily bool
	Route Route
	// Reroute, if set, gives the Route anew when the decision itself switches the
	// session's agent, model or directory.
	Reroute func(*session.Info) Route
}

// Route is how the session's next step would run, by today's configuration.
type Route struct {
	// Stale says that the files behind the rest may have changed since they were read.
	// No step starts by such a route.
	Stale bool
	Agent string
	Model session.ModelRef
	// Unpriced is a model that the session may ask and whose price is not known, if any.
	Unpriced session.ModelRef
	// Steps is the agent's own limit on the steps of a turn, or 0.
	Steps int
	// CompactAt is the context's size, in tokens, that calls for a compaction, or 0.
	CompactAt int64
	// NoAutoCompact says that a plugin has turned automatic compaction off.
	NoAutoCompact bool
	// Fallbacks take over from Model, in order, when its retries are spent.
	Fallbacks []session.ModelRef
}

// Policy holds the host's settings.
type Policy struct {
	MaxInbox, MaxSteps, MaxRepeats, MaxChildren int
	MaxTree                                     Totals
	AutoCompact                                 bool

	MaxAttempts                  int
	MinRetryDelay, MaxRetryDelay time.Duration

	MaxAge          time.Duration
	ContinueUnknown bool

	// Budget is that of a root session which has none of its own.
	Budget session.Budget
}

// Decision is what a command means.
type Decision struct {
	// Events run on to where the session must wait for the world again, so one
	// append covers them all.
	Events  []session.Event
	Effects []Effect
	// After is the state with the events applied.
	After *State
}

// Decide reports what cmd means for s, which it leaves unchanged.
func Decide(s *State, env Env, cmd Command) (Decision, error) {
	if err := s.admits(cmd); err != nil {
		return Decision{}, err
	}
	d := &decision{State: s.clone(), env: env}
	if err := cmd.decide(d); err != nil {
		return Decision{}, err
	}
	for d.advance() {
	}

	d.planEffects(s, cmd)
	return Decision{d.events, d.effects, d.State}, nil
}

// admits refuses what is sent to a session that does not exist, or is doomed.
func (s *State) admits(cmd Command) error {
	switch cmd.(type) {
	case Create:
		return nil
	case Admit, Change, DropItem, ChangeDelivery, Interrupt, Resume, Answer, Switch, Instruct, View, BeginRevert, CommitRevert,
		Adopt, SyncTitle, Register, Detach, SetBudget:
		if s.Deleting || s.Seeding {
			return fmt.Errorf("%w: %s", session.ErrNotFound, s.Info.ID)
		}
	}
	if s.Next == 0 {
		return session.ErrNotFound
	}
	return nil
}

// decision is a Decide in progress. Its State has each event applied at once.
type decision struct {
	*State
	env     Env
	events  []session.Event
	effects []Effect
	// reading is set by a [Billed], and wantsReading when another is needed.
	reading      *Billed
	wantsReading bool
	// wantsRoute is set when a step is due and the route is stale.
	wantsRoute bool
}

func (d *decision) emit(data session.Data) {
	e := session.Event{Session: d.Info.ID, Directory: d.Info.Directory, Seq: d.Next, Time: d.env.Now, Data: data}
	d.Apply(e)
	d.events = append(d.events, e)
}

// newID names what the next event brings into being.
func (d *decision) newID(prefix string) string {
	return ids.Derive(prefix, int64(d.env.Now), d.Info.ID, d.Next)
}

// newUUID is newID for what is not in OpenCode's protocol.
func (d *decision) newUUID() uuid.UUID {
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte(d.newID("")))
}
