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

// Env is all that a decision knows besides the state and the command.
type Env struct {
	*Policy
	Now session.Millis
	// Epoch is the owner's epoch, and Node its address in a cluster.
	Epoch uint64
	Node  string
	// Draining means that the owner starts no new work.
	Draining bool
	// Standing, if set, says how a session's user and the host stand against their limits, with
	// the tallies of the given state counted in. It is asked only when a step is due.
	Standing func(*State) Standing
	Seat     Seat
	Route    Route
	// Reroute, if set, returns the new Route when the decision itself switches the
	// session's agent, model or directory.
	Reroute func(*session.Info) Route
}

// Route is how the session's next step would run under the current config.
type Route struct {
	// Stale says that the config files may have changed since the other fields were read
	// from them. No step starts with a stale route.
	Stale bool
	Agent string
	Model session.ModelRef
	// Summariser is the compaction agent's own model, if it has one.
	Summariser session.ModelRef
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
	// CheckedOut says that the session's managed workspace is on this node's disk, and Notice is
	// what the model must know of it before a step.
	CheckedOut bool
	Notice     *Notice
}

// Policy holds the host's settings.
type Policy struct {
	MaxInbox, MaxSteps, MaxRepeats, MaxChildren int
	MaxTree                                     Totals
	AutoCompact                                 bool

	MaxAttempts                  int
	MinRetryDelay, MaxRetryDelay time.Duration
	// MaxAskedDelay is the longest wait that a provider may ask for beyond MaxRetryDelay.
	MaxAskedDelay time.Duration

	MaxAge          time.Duration
	ContinueUnknown bool

	// Budget is that of a root session which has none of its own.
	Budget session.Budget
}

// Decision is the outcome of a command.
type Decision struct {
	// Events go as far as the session can get without waiting for a runner, a person or
	// a timer. They share one append.
	Events  []session.Event
	Effects []Effect
	// After is the state with the events applied.
	After *State
}

// Decide returns the events and effects that follow from cmd. It leaves s unchanged.
func Decide(s *State, env Env, cmd Command) (Decision, error) {
	if err := s.checkExists(cmd); err != nil {
		return Decision{}, err
	}
	d := &decision{State: s.clone(), env: env}
	if err := cmd.decide(d); err != nil {
		return Decision{}, err
	}
	d.advanceAll()
	d.planEffects(s, cmd)
	return Decision{Events: d.events, Effects: d.effects, After: d.State}, nil
}

// checkExists refuses a command to a session that does not exist. To clients, one that is
// being deleted or seeded does not exist either, but its runners may still report.
func (s *State) checkExists(cmd Command) error {
	switch cmd.(type) {
	case Create:
		return nil
	case Admit, Change, DropItem, ChangeDelivery, Interrupt, Resume, Answer, Switch, Instruct, View,
		BeginRevert, CommitRevert, Adopt, SyncTitle, Register, Detach, SetBudget:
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
	// accounts holds the ancestors' and the batch's accounts, if the command is a [Billed].
	accounts *Billed
	// wantsAccounts is set when those must be read, or read again, before the next step.
	wantsAccounts bool
	// wantsRoute is set when a step is due and the route is stale.
	wantsRoute bool
}

func (d *decision) emit(data session.Data) {
	e := session.Event{Session: d.Info.ID, Directory: d.Info.Directory, Seq: d.Next, Time: d.env.Now, Data: data}
	d.Apply(e)
	d.events = append(d.events, e)
}

// newID returns an id for what the next event creates. It is derived, so a decision is repeatable.
func (d *decision) newID(prefix string) string {
	return ids.Derive(prefix, int64(d.env.Now), d.Info.ID, d.Next)
}

// newUUID is newID for things that OpenCode's protocol has no id format for.
func (d *decision) newUUID() uuid.UUID {
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte(d.newID("")))
}
