package lifecycle

import (
	"fmt"

	"github.com/troupe/troupe/actors/session"
)

// Create makes the session. If it exists already, nothing changes.
type Create struct {
	ID    string
	Setup session.Setup
	// Seeding keeps the session hidden until a [Seed] is done.
	Seeding bool
}

func (c Create) decide(d *decision) error {
	switch {
	case d.Deleting || d.Seeding:
		return fmt.Errorf("%w: session %s is being deleted", session.ErrConflict, c.ID)
	case d.Next == 0:
		d.Info.ID = c.ID
		d.Info.Directory = c.Setup.Directory
		d.emit(session.Created{Setup: c.Setup, Seeding: c.Seeding})
	}
	return nil
}

// Seed adds a part of a forked or imported transcript. The last one has Done.
type Seed struct {
	Messages     []session.Message
	Instructions []session.Instruction
	Done         *session.Seeded
}

func (c Seed) decide(d *decision) error {
	if !d.Seeding || d.Deleting {
		return ErrStale
	}
	for _, m := range c.Messages {
		d.emit(session.Copied{Message: m})
	}
	for _, entry := range c.Instructions {
		d.emit(session.Instructed{Instruction: entry})
	}
	if c.Done != nil {
		d.emit(*c.Done)
	}
	return nil
}
