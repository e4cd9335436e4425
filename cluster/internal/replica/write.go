package replica

import (
	"context"
	"fmt"

	"github.com/troupe/troupe/cluster/internal/member"
	"github.com/troupe/troupe/persistence"
)

func (j *Journal) Append(c *persistence.Commit) error {
	if err := c.Check(); err != nil {
		return err
	}
	return j.appendUpdate(&persistence.Update{Commit: *c, Indexed: true})
}

func (j *Journal) Erase(stream string, epoch uint64) error {
	return j.appendUpdate(&persistence.Update{Commit: persistence.Commit{Stream: stream, Epoch: epoch}, Erase: true})
}

func (j *Journal) PutBlob(stream string, epoch uint64, data []byte) (string, error) {
	digest, chunks := persistence.Chunks(data)
	for _, chunk := range chunks {
		update := &persistence.Update{Commit: persistence.Commit{Stream: stream, Epoch: epoch}, Chunk: &chunk}
		if err := j.appendUpdate(update); err != nil {
			return "", err
		}
	}
	return digest, nil
}

func (j *Journal) PutSnapshot(stream string, epoch uint64, data []byte) error {
	return j.local.PutSnapshot(stream, epoch, data)
}

func (j *Journal) CanAppend(session string) error {
	s, err := j.state(session)
	if err != nil {
		return err
	}
	own := j.self.LeaseID()
	if own == 0 {
		return member.ErrNoLease
	}
	if ownedByAnother(s, own) {
		return fmt.Errorf("%s: %w", session, persistence.ErrFenced)
	}
	return nil
}

// Settle appends an entry that changes nothing. An append in doubt was conditional on an
// earlier end of the stream, so it has landed before this one, or never will.
func (j *Journal) Settle(session string) error {
	return j.write(session, func(s streamState) (*entry, error) {
		own := j.self.LeaseID()
		switch {
		case own == 0:
			return nil, member.ErrNoLease
		case s.Erased:
			return &entry{Epoch: s.Epoch, Erase: true}, nil
		case ownedByAnother(s, own):
			return nil, nil // The entry that changed the owner has done the same.
		}
		return &entry{Owner: own, Epoch: s.Epoch}, nil
	})
}

// ownedByAnother reports whether a session exists, and would have to be claimed first.
func ownedByAnother(s streamState, own member.LeaseID) bool { return !s.empty() && s.Owner != own }

func (j *Journal) write(stream string, next entryMaker) error {
	return j.self.WithQuorum(func(ctx context.Context) error { return j.partitionOf(stream).write(ctx, stream, next) })
}

// appendUpdate appends u as the stream's owner.
func (j *Journal) appendUpdate(u *persistence.Update) error {
	return j.write(u.Stream, func(s streamState) (*entry, error) {
		own := j.self.LeaseID()
		if err := checkUpdate(u, s, own); err != nil {
			return nil, err
		}
		e := entryOf(u)
		if u.Chunk != nil {
			e.Epoch = s.Epoch // Only a commit takes a stream over.
		}
		if !isShared(u.Stream) && !u.Erase {
			e.Owner = own
		}
		return &e, nil
	})
}

// checkUpdate applies the rules of [persistence.Journal], and those of ownership.
func checkUpdate(u *persistence.Update, s streamState, own member.LeaseID) error {
	revives := u.Revive && u.Epoch > s.Epoch
	notOwner := !isShared(u.Stream) && ownedByAnother(s, own)
	switch {
	case own == 0:
		return member.ErrNoLease
	case s.Moving:
		return ErrMovingIn
	case s.Erased && !revives:
		return fmt.Errorf("%s: %w", u.Stream, persistence.ErrErased)
	case u.Epoch < s.Epoch || (u.Replace && u.Epoch == s.Epoch) || notOwner:
		return fmt.Errorf("%s: %w", u.Stream, persistence.ErrFenced)
	case len(u.Records) > 0 && u.Seq != s.Next:
		return fmt.Errorf("%s: %w: the next is %d, not %d", u.Stream, persistence.ErrSequence, s.Next, u.Seq)
	}
	return nil
}
