package op

import (
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// Create makes a session, or returns it as it is if it exists.
type Create lifecycle.Create

// Prompt admits an input.
type Prompt struct {
	session.Admitted
	// Fresh says that the host has just made up the id, so this is no retry.
	Fresh bool
	// Gated says that the prompt starts new work, and so waits while the session's owner
	// is overloaded. The task of a subagent does not.
	Gated bool
	// Command names a slash command, whose arguments are the input's text.
	Command string
	// Firing is set if a schedule sends the prompt.
	Firing *lifecycle.Firing `json:",omitempty"`
}

// Check runs the command of a schedule's condition in the session's directory and sandbox.
// It journals nothing. Like the preparation of a prompt, it ends with an interrupt or a delete.
type Check struct {
	Command string
	// Dry only asks the permission rules.
	Dry bool
	// Firing is nil when the schedule is made.
	Firing *lifecycle.Firing
}

// Interrupt cancels the session's work. See [lifecycle.Interrupt].
type Interrupt struct{ Resume, Drop, All bool }

// Answer settles an approval or a question.
type Answer struct {
	Request string
	Answer  session.Answer
}

// Command is a lifecycle command that needs nothing but a decision. See [Do].
type Command struct{ lifecycle.Command }

// Read returns the session as it stands.
type Read struct{}

// Wake makes a session look at its journal and the clock. It is advisory.
type Wake struct {
	// Anywhere says that what is left to do needs no workspace.
	Anywhere bool
}

// Delete cancels all work and erases the session. It is answered after the erasure.
type Delete struct{}

// Expire is [Delete] for a session with no children that has been idle since Before.
// Any other answers [session.ErrBusy].
type Expire struct{ Before session.Millis }

// Revert changes the workspace's files. It is answered once they are restored.
type Revert lifecycle.BeginRevert

// Charge adds a descendant's spending to the session's account.
type Charge lifecycle.TakeCharges

// UseTree counts a subagent, a step or a job against the root of its tree.
type UseTree lifecycle.UseTree

// Seed writes a part of a forked or imported transcript. The first part creates the
// session, which stays hidden until the last.
type Seed struct {
	ID    string
	Setup session.Setup
	// After is the mark that the previous part has returned, and zero for the first.
	After    SeedMark
	Messages []session.Message
	// More says that this is not the last part, and Abort that no other will come.
	More, Abort bool

	Instructions []session.Instruction
	Done         session.Seeded
}

// SeedMark is where a part of a [Seed] has left its session.
type SeedMark struct{ Epoch, Next uint64 }

func (Create) returns(Created)        {}
func (Prompt) returns(Admitted)       {}
func (Check) returns(Checked)         {}
func (Interrupt) returns(Interrupted) {}
func (Answer) returns(Done)           {}
func (Command) returns(Done)          {}
func (Read) returns(View)             {}
func (Wake) returns(Done)             {}
func (Delete) returns(Done)           {}
func (Expire) returns(Done)           {}
func (Revert) returns(Done)           {}
func (Charge) returns(Charged)        {}
func (UseTree) returns(TreeUsed)      {}
func (Seed) returns(Seeded)           {}

func (Create) request()    {}
func (Prompt) request()    {}
func (Check) request()     {}
func (Interrupt) request() {}
func (Answer) request()    {}
func (Command) request()   {}
func (Read) request()      {}
func (Wake) request()      {}
func (Delete) request()    {}
func (Expire) request()    {}
func (Revert) request()    {}
func (Charge) request()    {}
func (UseTree) request()   {}
func (Seed) request()      {}
