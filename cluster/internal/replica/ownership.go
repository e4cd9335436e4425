package replica

import (
	"context"

	"github.com/troupe/troupe/cluster/internal/member"
	"github.com/troupe/troupe/cluster/internal/replog"
	"github.com/troupe/troupe/internal/port"
)

// The methods here make a Journal a [port.Ownership] too, since a claim is an entry of the log.

func (j *Journal) NeedsDirectory() bool      { return true }
func (j *Journal) Transferable() bool        { return true }
func (j *Journal) TakesSessions() bool       { return j.self.TakesSessions() }
func (j *Journal) Owns(session string) error { return j.CanAppend(session) }

func (j *Journal) Claim(session string) (writtenHere bool, err error) {
	if !j.self.TakesSessions() {
		// What a joining node has inherited stays, since its commands may be running.
		if err := j.release(session, j.ownedHere); err != nil {
			return false, err
		}
		return false, port.ErrMoved
	}
	p := j.partitionOf(session)
	known, err := p.state(session)
	if err != nil {
		return false, err
	}
	if own := j.self.LeaseID(); own != 0 && known.Owner == own {
		return known.Writer == j.folder.ID, nil
	}
	err = j.self.WithQuorum(func(ctx context.Context) error {
		// A session that does not exist is claimed by its first commit. So no append here
		// would find out that it has just been made elsewhere, and the log must be read.
		if known.empty() {
			if err := replog.CatchUp(ctx, p.log); err != nil {
				return replog.Unavailable(err)
			}
		}
		return p.write(ctx, session, func(s streamState) (*entry, error) {
			writtenHere = s.Writer == j.folder.ID
			return j.claimEntry(ctx, s)
		})
	})
	return writtenHere, err
}

// claimEntry returns the entry that takes a session over, or nil if none is needed.
func (j *Journal) claimEntry(ctx context.Context, s streamState) (*entry, error) {
	own := j.self.LeaseID()
	if own == 0 {
		return nil, member.ErrNoLease
	}
	if !ownedByAnother(s, own) {
		return nil, nil
	}
	holder, held, err := j.members.Holder(ctx, s.Owner, s.Writer)
	switch {
	case err != nil:
		return nil, err
	case s.Moving:
		return nil, ErrMovingIn
	case held && holder.LeaseID != own:
		return nil, port.ErrMoved
	}
	return &entry{Owner: own, Epoch: s.Epoch + 1}, nil
}

func (j *Journal) Release(session string) error { return j.release(session, j.heldHere) }

// ownedHere reports whether a session belongs to this node's present lease.
func (j *Journal) ownedHere(s streamState) bool { return s.Owner != 0 && s.Owner == j.self.LeaseID() }

// heldHere reports whether this node owns a session, or has inherited it.
func (j *Journal) heldHere(s streamState) bool {
	return j.ownedHere(s) || j.members.At(j.self.Address()).Inherits(s.Owner, s.Writer)
}

// release lets go of a session, if it is ours.
func (j *Journal) release(session string, ours func(streamState) bool) error {
	known, err := j.state(session)
	if err != nil {
		return err
	}
	if j.self.LeaseID() == 0 || !ours(known) {
		return nil
	}
	return j.write(session, func(s streamState) (*entry, error) {
		if !ours(s) {
			return nil, nil
		}
		return &entry{Epoch: s.Epoch}, nil
	})
}

func (j *Journal) Favoured(session string) bool {
	if isWorkspace(session) {
		return j.Place(session).Address == j.self.Address()
	}
	if workspace := j.workspaceOf(j.Scopes(session)); workspace != "" {
		return j.Favoured(workspace)
	}
	ranked := j.members.Ranked(session)
	return len(ranked) == 0 || ranked[0].Address == j.self.Address()
}

// Place returns where a session's requests go first: to its owner, or else to its workspace's
// home, or else to its favoured node. It returns the zero Member if there is none, or it cannot tell.
func (j *Journal) Place(session string) member.Member {
	s, err := j.state(session)
	if err != nil {
		return member.Member{}
	}
	ctx, cancel := context.WithTimeout(j.life, j.self.RenewalInterval())
	defer cancel()
	owner, alive, err := j.members.Holder(ctx, s.Owner, s.Writer)
	if err != nil {
		return member.Member{}
	}
	if alive {
		return owner
	}
	if workspace := j.workspaceOf(s.Scopes); workspace != "" && !isWorkspace(session) {
		return j.Place(workspace)
	}
	ranked := j.members.Ranked(session)
	if len(ranked) == 0 {
		return member.Member{}
	}
	return ranked[0]
}

// ActiveSessions counts, for each lease, the sessions that have work under way. It counts
// what it can read, and does not wait for the log.
func (j *Journal) ActiveSessions() map[member.LeaseID]int {
	counts := map[member.LeaseID]int{}
	_ = j.local.Recoverable(func(stream string, _ []byte) {
		s, _ := j.state(stream)
		counts[s.Owner]++
	})
	return counts
}
