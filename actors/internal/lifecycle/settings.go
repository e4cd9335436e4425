package lifecycle

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// MaxInstructions bounds a session's instruction entries.
const MaxInstructions = 64

// Change updates a session's settings. Nil fields stay as they are. Each of the others gets
// an event of its own.
type Change session.Changed

func (c Change) decide(d *decision) error {
	if c.Title != nil {
		d.emit(session.Changed{Title: c.Title})
	}
	if c.Metadata != nil {
		d.emit(session.Changed{Metadata: c.Metadata})
	}
	if c.Rules != nil {
		d.emit(session.Changed{Rules: c.Rules})
	}
	if c.Archived != nil {
		d.emit(session.Changed{Archived: c.Archived})
	}
	return nil
}

// defaultTitle is what OpenCode 1 calls a session until it has a real title.
var defaultTitle = regexp.MustCompile(`^((New|Child) session - \d{4}-\d\d-\d\dT[\d:.]+Z)?$`)

// Untitled reports whether the session's title is only a default.
func (s *State) Untitled() bool { return defaultTitle.MatchString(s.Info.Title) }

// TitleWritten reports a generated title. If the session has a title by now, or Title is
// empty, only the Usage is charged.
type TitleWritten struct {
	Title string
	Model session.ModelRef
	Usage session.Usage
}

func (c TitleWritten) decide(d *decision) error {
	switch {
	case d.Untitled() && c.Title != "":
		d.emit(session.Titled{Title: c.Title, Model: c.Model, Total: d.Info.Usage.Plus(c.Usage)})
	case c.Usage != (session.Usage{}):
		d.chargeUnusedOf(c.Model, c.Usage)
	default:
		return ErrStale
	}
	return nil
}

// Switch selects the agent or the model, or both, from the next step on.
type Switch struct {
	Agent string
	Model session.ModelRef
}

func (c Switch) decide(d *decision) error {
	if c.Agent != "" && c.Agent != d.Info.Agent {
		d.switchTo(session.Selection{Agent: c.Agent})
	}
	if c.Model != (session.ModelRef{}) && c.Model != d.Info.Model {
		d.switchTo(session.Selection{Model: c.Model})
	}
	return nil
}

func (d *decision) switchTo(to session.Selection) {
	switched := session.Switched{Message: d.newID("msg_"), To: to}
	switch {
	case to.Agent != "":
		switched.Previous.Agent = d.Info.Agent
	case to.Location != nil:
		switched.Previous.Location = &session.Location{
			Directory: d.Info.Directory,
			Project:   d.Info.Project,
			Subpath:   d.Info.Subpath,
		}
	default:
		switched.Previous.Model = d.Info.Model
	}
	d.emit(switched)
	if d.env.Reroute != nil {
		d.env.Route = d.env.Reroute(&d.Info)
	}
}

// Instruct sets an instruction entry, or removes it if it has no value.
type Instruct session.Instruction

func (c Instruct) decide(d *decision) error {
	var old []byte
	if i := slices.IndexFunc(d.Instructions, func(in session.Instruction) bool { return in.Key == c.Key }); i >= 0 {
		old = d.Instructions[i].Value
	}
	switch {
	case bytes.Equal(old, c.Value): // Nothing changes.
	case old == nil && len(d.Instructions) >= MaxInstructions:
		return fmt.Errorf("%w: a session has at most %d instruction entries", session.ErrInvalid, MaxInstructions)
	default:
		d.emit(session.Instructed{Instruction: session.Instruction(c)})
	}
	return nil
}

// View notes that a person has seen the session as it was at Idle.
type View session.Viewed

func (c View) decide(d *decision) error {
	if idle := min(c.Idle, d.Info.Idle); idle > d.Info.Viewed {
		d.emit(session.Viewed{Idle: idle})
	}
	return nil
}
