package cluster

import (
	"context"
	"fmt"

	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

func (n *node) Claim(session string) (here bool, err error) {
	if !n.taking() {
		if err := n.Release(session); err != nil {
			return false, err
		}
		return false, port.ErrMoved
	}
	p := n.partitionOf(session)
	m, err := p.mark(session)
	if own := n.lease.tenure(); err != nil || own != 0 && m.Owner == own {
		return m.Writer == n.folder.ID, err
	}
	err = n.patiently(func(ctx context.Context) error {
		// A session that does not exist is claimed by its first commit. No append
		// would find out that it has just been made elsewhere, so this looks.
		if m.blank() {
			if err := catchUp(ctx, p.log); err != nil {
				return unavailable(err)
			}
		}
		return p.write(ctx, session, func(m mark) (*entry, error) {
			own := n.lease.tenure()
			if here = m.Writer == n.folder.ID; own == 0 {
				return nil, errNoLease
			}
			if m.blank() || m.Owner == own {
				return nil, nil
			}
			switch _, alive, err := n.members.holder(ctx, m.Owner); {
			case err != nil:
				return nil, err
			case m.Moving:
				return nil, errMovingIn
			case alive:
				return nil, port.ErrMoved
			}
			return &entry{Owner: own, Epoch: m.Epoch + 1}, nil
		})
	})
	return here, err
}

func (n *node) Owns(session string) error {
	m, err := n.mark(session)
	switch own := n.lease.tenure(); {
	case err != nil:
		return err
	case own == 0:
		return errNoLease
	case !m.blank() && m.Owner != own:
		return fmt.Errorf("%s: %w", session, persistence.ErrFenced)
	}
	return nil
}

// Settle appends an entry that changes nothing. One in doubt was conditional on
// an earlier end of the stream, so it has landed before this, or never will.
func (n *node) Settle(session string) error {
	return n.write(session, func(m mark) (*entry, error) {
		switch own := n.lease.tenure(); {
		case own == 0:
			return nil, errNoLease
		case m.Erased:
			return &entry{Epoch: m.Epoch, Erase: true}, nil
		case m.blank() || m.Owner == own:
			return &entry{Owner: own, Epoch: m.Epoch}, nil
		}
		return nil, nil // Another node's claim has done the same.
	})
}

func (n *node) Release(session string) error {
	own := n.lease.tenure()
	if m, err := n.mark(session); err != nil || own == 0 || m.Owner != own {
		return err
	}
	return n.write(session, func(m mark) (*entry, error) {
		if m.Owner != own {
			return nil, nil
		}
		return &entry{Epoch: m.Epoch}, nil
	})
}
