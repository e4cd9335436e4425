package managed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/mirror"
)

const (
	defaultMessage  = "Commit the workspace's changes"
	maxMessageBytes = 64 << 10
)

// intent is a push whose commit is made and durable.
type intent struct {
	session.Push
	// Snapshot is the checkpoint that has the commit.
	Snapshot string `json:"snapshot"`
}

// Push commits what is uncommitted, takes a checkpoint, journals its intent and pushes, never
// over someone else's commits. With an id it pushes once, however often it is repeated. It
// refuses with [session.ErrBusy] during a turn, whose files may be half written.
func (m *Manager) Push(ctx context.Context, id string, n session.NewPush) (session.Push, error) {
	if err := m.CheckOwner(ctx, id); err != nil {
		return session.Push{}, err
	}
	if err := checkPush(n); err != nil {
		return session.Push{}, err
	}
	ctx, cancel := m.untilClose(ctx)
	defer cancel()
	w, release := m.hold(id)
	defer release()
	if err := w.pushing.Acquire(ctx); err != nil {
		return session.Push{}, err
	}
	defer w.pushing.Release()
	var checkout mirror.Checkout
	var decided intent
	err := m.withFiles(ctx, id, func(ctx context.Context, w *slot) error {
		sandbox, err := m.o.Sandboxes.Managed(w.root)
		if err != nil {
			return err
		}
		s, err := m.read(id) // Any node may have renewed the credentials.
		if err != nil {
			return err
		}
		checkout = mirror.Checkout{
			Repository: s.Origin, Base: s.Base, Dir: w.root, Executor: m.o.Executor(s.User), Sandbox: *sandbox, Branches: branches{m, s.Origin},
		}
		decided, err = m.decide(ctx, w, checkout, n)
		return err
	})
	switch {
	case err != nil:
		return session.Push{}, err
	case decided.Unchanged:
		return decided.Push, nil
	case decided.Pushed != 0:
		changes, err := m.mirrors.Changes(ctx, checkout, decided.Commit)
		decided.Files = changedFiles(changes)
		return decided.Push, err
	}
	return m.carryOut(ctx, id, checkout, decided)
}

// Renew gives a workspace the credentials of a repeated order, since tokens expire. It does nothing
// if the order has none, or if there is no such workspace. It works on any node.
func (m *Manager) Renew(ctx context.Context, id string, o Order) error {
	if o.Repository.Sealed == "" || !workspace.IsManagedID(id) {
		return nil
	}
	_, err := m.table.Update(ctx, id, func(s *stored) error {
		if s.User != o.Repository.User || s.Origin.URL != o.Repository.URL || s.Ref != o.Ref {
			return record.ErrUnchanged
		}
		s.Origin = o.Repository
		return nil
	})
	return ignore(err, session.ErrNotFound)
}

func checkPush(n session.NewPush) error {
	switch {
	case len(n.ID) > ids.MaxLength:
		return fmt.Errorf("%w: a push's id has at most %d bytes", session.ErrInvalid, ids.MaxLength)
	case len(n.Message) > maxMessageBytes || strings.ContainsRune(n.Message, 0):
		return fmt.Errorf("%w: a commit's message has at most %d KiB, and no NUL", session.ErrInvalid, maxMessageBytes>>10)
	}
	return mirror.CheckBranch(n.Branch)
}

// decide returns the push that has the request's id, or else commits and journals a new one.
func (m *Manager) decide(ctx context.Context, w *slot, checkout mirror.Checkout, n session.NewPush) (intent, error) {
	var earlier intent
	if w.stored.Intent != nil && w.stored.Intent.ID == n.ID {
		earlier = *w.stored.Intent
	} else if w.stored.Push != nil {
		earlier.Push = *w.stored.Push
	}
	if n.ID != "" && n.ID == earlier.ID {
		if n.Branch != earlier.Branch {
			return intent{}, fmt.Errorf("%w: the push %q was to the branch %s", session.ErrConflict, n.ID, earlier.Branch)
		}
		return earlier, nil
	}
	use, err := m.o.Sessions.Use(w.stored.project())
	if err != nil {
		return intent{}, err
	}
	if len(use.InTurn) > 0 {
		return intent{}, fmt.Errorf("%w: %s is at work in the workspace; wait for it, or interrupt it", session.ErrBusy, use.InTurn[0])
	}
	work, err := m.mirrors.Commit(ctx, checkout, cmp.Or(strings.TrimSpace(n.Message), defaultMessage))
	if err != nil {
		return intent{}, err
	}
	if err := m.save(ctx, w); err != nil {
		return intent{}, err
	}
	decided := intent{Push: session.Push{ID: n.ID, Branch: n.Branch, Commit: work.Commit, Notes: work.Notes}, Snapshot: w.last.Snapshot}
	return decided, m.update(ctx, w, func(s *stored) error {
		s.Intent = &decided
		return nil
	})
}

// carryOut pushes an intent's commit, and journals how that has ended. The intent stays if nobody knows.
func (m *Manager) carryOut(ctx context.Context, id string, checkout mirror.Checkout, decided intent) (session.Push, error) {
	result, pushErr := m.mirrors.Push(ctx, checkout, decided.Commit, decided.Branch)
	push := decided.Push
	push.Files = changedFiles(result.Files)
	push.Notes = append(push.Notes, result.Notes...)
	refused := errors.Is(pushErr, session.ErrConflict) || errors.Is(pushErr, session.ErrInvalid) || errors.Is(pushErr, session.ErrForbidden)
	switch {
	case pushErr != nil && !refused:
		return push, causeOf(ctx, pushErr)
	case result.Pushed:
		push.Pushed = m.now()
	case !refused:
		push.Unchanged = true
	}
	err := m.withFiles(ctx, id, func(ctx context.Context, w *slot) error {
		// What the notes name is not on the branch, so it still counts as unpushed.
		if !refused && len(decided.Notes) == 0 {
			if err := m.notePushed(ctx, w, decided.Snapshot); err != nil {
				return err
			}
		}
		return m.update(ctx, w, func(s *stored) error {
			s.Intent = nil
			if !refused {
				s.Push = &session.Push{ID: push.ID, Branch: push.Branch, Commit: push.Commit, Pushed: push.Pushed, Unchanged: push.Unchanged}
			}
			return nil
		})
	})
	if refused {
		return push, pushErr
	}
	return push, err
}

// notePushed makes a snapshot the one that unpushed work is measured from.
func (m *Manager) notePushed(ctx context.Context, w *slot, snapshot string) error {
	next, err := m.describe(ctx, w, w.last.Snapshot, snapshot)
	if err != nil {
		return err
	}
	return m.extend(ctx, w, next)
}

func changedFiles(changes []mirror.Change) (files []session.ChangedFile) {
	for _, c := range changes {
		files = append(files, session.ChangedFile{File: c.Path, Status: c.Status, Additions: c.Additions, Deletions: c.Deletions})
	}
	return files
}
