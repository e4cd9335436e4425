package supervise

import (
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/internal/driver"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
)

const (
	// seedBatch is how many messages of a fork or an import go into one append.
	seedBatch = 256
	// seedTimeout is how long a transcript's next part may take before its sender counts as gone.
	seedTimeout = time.Minute
)

// seed writes one part of a forked or imported transcript. A failure deletes the whole session.
func (c *coordinator) seed(part op.Seed) (op.Seeded, error) {
	if err := c.flush(); err != nil {
		return op.Seeded{}, err
	}
	if err := c.checkSeed(part); err != nil {
		return op.Seeded{}, err
	}
	var err error
	if !part.Abort {
		err = c.writeSeed(part)
	}
	if part.Abort || err != nil {
		c.step(driver.Report{Command: lifecycle.Delete{}})
	}
	return op.Seeded{Mark: c.seedMark(), Info: c.state().Info}, err
}

func (c *coordinator) seedMark() op.SeedMark {
	return op.SeedMark{Epoch: c.owner.Epoch, Next: c.state().Next}
}

// checkSeed returns why a part does not belong in the session as it is. If the first part
// meets a copy whose sender is gone, it has that deleted, so that a retry can succeed.
func (c *coordinator) checkSeed(part op.Seed) error {
	if part.After != (op.SeedMark{}) {
		if part.After != c.seedMark() {
			return fmt.Errorf("%w: the copy of session %s was cut short; try again", session.ErrUnavailable, part.ID)
		}
		return nil
	}
	if c.state().Seeding && c.host.Clock.Now().Sub(c.state().Last.Time()) > seedTimeout {
		c.step(driver.Report{Command: lifecycle.Delete{}})
	}
	switch {
	case c.state().Deleting:
		return fmt.Errorf("%w: session %s is being deleted; try again", session.ErrUnavailable, part.ID)
	case c.state().Next > 0:
		return fmt.Errorf("%w: session %s exists", session.ErrConflict, part.ID)
	}
	return nil
}

func (c *coordinator) writeSeed(part op.Seed) error {
	c.history = nil
	if part.After == (op.SeedMark{}) {
		if err := c.submit(lifecycle.Create{ID: part.ID, Setup: part.Setup, Seeding: true}).Err; err != nil {
			return err
		}
	}
	for i, m := range part.Messages {
		stored, err := c.host.Store.PutMessage(c.owner, m)
		if err != nil {
			return fmt.Errorf("%w: %w", session.ErrUnavailable, err)
		}
		part.Messages[i] = stored
	}
	for batch := range slices.Chunk(part.Messages, seedBatch) {
		if err := c.submit(lifecycle.Seed{Messages: batch}).Err; err != nil {
			return err
		}
	}
	if part.More {
		return nil
	}
	return c.submit(lifecycle.Seed{Instructions: part.Instructions, Done: &part.Done}).Err
}
