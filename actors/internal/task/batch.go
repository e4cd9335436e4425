package task

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe/troupe/actors/internal/explain"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/persistence"
)

// halt is why a batch starts no task until it is sent again. It is stored.
type halt string

const (
	incomplete halt = "incomplete"
	cancelled  halt = "cancelled"
	restored   halt = "restored"
	deleting   halt = "deleting"
)

var haltReasons = map[halt]string{
	incomplete: "Its tasks have not all been received. Send it again.",
	cancelled:  "It was cancelled. Send it again to go on.",
	restored:   "It comes from a backup or a repair, and its original may have gone on. Send it again to go on.",
	deleting:   "It is being deleted.",
}

// batch is a batch's record. Its JSON is stored. Its tasks, and so its queue, are found in their lists.
type batch struct {
	// User and ID are empty for a batch of the built-in admin, whose record has its id.
	User     string          `json:"user,omitempty"`
	ID       string          `json:"id,omitempty"`
	Created  session.Millis  `json:"created"`
	Caller   identity.Caller `json:"caller,omitzero"`
	Parallel int             `json:"parallel"`
	Budget   session.Budget  `json:"budget,omitzero"`
	// Ledger names the account that its sessions are billed to.
	Ledger string `json:"ledger"`
	// Places counts the positions that have been given to tasks.
	Places int  `json:"places,omitempty"`
	Halt   halt `json:"halt,omitempty"`
	// By is the person who has last cancelled or deleted it.
	By string `json:"by,omitempty"`
	// Active says that the leader may have something to do for it. Round rises whenever that
	// is set, so that the leader does not clear it unseen.
	Active bool `json:"active,omitempty"`
	Round  int  `json:"round,omitempty"`
}

func (b *batch) index() record.Index {
	var lists []string
	if b.Active {
		lists = append(lists, activeList)
	}
	if b.User != "" {
		lists = append(lists, userList(b.User, allList), namesakeList(b.ID))
	}
	if b.User != "" && b.Active {
		lists = append(lists, userList(b.User, activeList))
	}
	return record.Index{Scopes: lists}
}

func (b *batch) restored() {
	if b.Halt != deleting {
		b.Halt = restored
		b.Active = false
	}
}

// activate sets why the batch is halted, if it is, and has the leader look at it.
func (b *batch) activate(why halt) {
	b.Halt = why
	b.Active = true
	b.Round++
}

// Account returns the ledger and the budget of a task's batch. The ledger is empty if there is no such batch.
func (s *Service) Account(ref session.TaskRef) (ledger string, budget session.Budget, err error) {
	r, err := s.batches.Get(batchKey(ref))
	if errors.Is(err, session.ErrNotFound) {
		return "", budget, nil
	}
	return r.Value.Ledger, r.Value.Budget, err
}

// standing returns what a batch has spent, and why it may start no task, or "" if it may.
func (s *Service) standing(id string, b *batch) (spent session.Spend, whyNot string, err error) {
	spent, err = s.o.Budgets.Ledgers.Total(b.Ledger)
	account := session.Account{Batch: unqualified(id), Budget: b.Budget, Spent: spent}
	switch limit := account.Reached(); {
	case errors.Is(err, persistence.ErrCorrupt):
		return spent, "Its spend is damaged. Send the tasks that are left as a new batch.", nil
	case err != nil:
		return spent, "", err
	case b.Halt == "" && limit != "":
		return spent, explain.Spent(&session.Paused{Limit: limit, Account: account}) + " Send it again with a larger one to go on.", nil
	}
	return spent, haltReasons[b.Halt], nil
}

// checkNotHalted refuses to go on with a task that its batch would stop again.
func (s *Service) checkNotHalted(ref session.TaskRef) error {
	if ref.Batch == "" {
		return nil
	}
	r, err := s.batches.Get(batchKey(ref))
	if halt := r.Value.Halt; halt == cancelled || halt == deleting {
		return fmt.Errorf("%w: the task belongs to the batch %q. %s", session.ErrConflict, ref.Batch, haltReasons[halt])
	}
	return err
}

// Batch returns a batch's progress.
func (s *Service) Batch(ctx context.Context, ref session.BatchRef) (session.Batch, error) {
	id, err := s.resolveBatch(ctx, ref)
	if err != nil {
		return session.Batch{}, err
	}
	r, err := s.batches.Get(id)
	if err != nil {
		return session.Batch{}, err
	}
	return s.progress(ctx, id, &r.Value)
}

// Batches returns the progress of the batches that the caller sees, by their users and ids.
func (s *Service) Batches(ctx context.Context) ([]session.Batch, error) {
	var query record.Query
	if caller := identity.From(ctx); caller.Member() {
		query.Scope = userList(caller.Owner(), allList)
	}
	found, err := s.batches.List(query)
	if err != nil {
		return nil, err
	}
	all := make([]session.Batch, len(found))
	for i, r := range found {
		all[i], err = s.progress(ctx, r.ID, &r.Value)
		if err := errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// progress counts a batch's lists while tasks move between them. It counts the running ones as
// the rest of the total, and the waiting ones both before and after, so a batch is never taken to
// be over too early.
func (s *Service) progress(ctx context.Context, id string, b *batch) (session.Batch, error) {
	p := session.Batch{
		ID:       unqualified(id),
		User:     shownUser(ctx, b.User),
		State:    session.BatchRunning,
		Parallel: b.Parallel,
		Budget:   b.Budget,
		Created:  b.Created,
	}
	var waitingBefore, waitingAfter int
	for _, c := range []struct {
		list  string
		count *int
	}{
		{waitingList, &waitingBefore},
		{string(session.Succeeded), &p.Succeeded},
		{string(session.Failed), &p.Failed},
		{string(session.Interrupted), &p.Interrupted},
		{queuedList, &p.Queued},
		{waitingList, &waitingAfter},
		{allList, &p.Total},
	} {
		var err error
		if *c.count, err = s.tasks.Count(listOf(id, c.list)); err != nil {
			return p, err
		}
	}
	p.Running = max(0, p.Total-p.Succeeded-p.Failed-p.Interrupted-p.Queued)
	spent, whyNot, err := s.standing(id, b)
	p.Spent = spent
	switch {
	case b.Halt == deleting:
		p.State = session.BatchStopped
		p.Reason = whyNot
	case p.Running > 0:
	case waitingBefore+waitingAfter == 0 && b.Halt != incomplete:
		p.State = session.BatchEnded
	case whyNot != "":
		p.State = session.BatchStopped
		p.Reason = whyNot
	}
	return p, err
}

// CancelBatch stops a batch's running tasks, and starts no more until it is sent again. It
// does not wait for them to stop.
func (s *Service) CancelBatch(ctx context.Context, ref session.BatchRef) (session.Batch, error) {
	id, err := s.resolveBatch(ctx, ref)
	if err != nil {
		return session.Batch{}, err
	}
	r, err := s.batches.Update(ctx, id, func(b *batch) error {
		if b.Halt == deleting {
			return record.ErrUnchanged
		}
		b.By = identity.From(ctx).Person()
		b.activate(cancelled)
		return nil
	})
	if err != nil {
		return session.Batch{}, err
	}
	// The leader does this too, but a batch that is sent again at once would hide the cancel from it.
	if _, err := s.stopRunning(ctx, id, r.Value.By); err != nil {
		return session.Batch{}, err
	}
	return s.progress(ctx, id, &r.Value)
}

// DeleteBatch erases a batch with its tasks, their sessions and their workspaces. Once it has
// begun it finishes, even if ctx ends or the host crashes.
func (s *Service) DeleteBatch(ctx context.Context, ref session.BatchRef) error {
	id, err := s.resolveBatch(ctx, ref)
	if err != nil {
		return err
	}
	_, err = s.batches.Update(ctx, id, func(b *batch) error {
		b.By = identity.From(ctx).Person()
		b.activate(deleting)
		return nil
	})
	if err != nil || s.o.Passive {
		return err
	}
	return s.awaitDeletion(ctx, id)
}

// awaitDeletion returns once no batch of this id is being deleted.
func (s *Service) awaitDeletion(ctx context.Context, id string) error {
	changed, stop := s.batches.Watch(id)
	defer stop()
	for {
		r, err := s.batches.Get(id)
		if err != nil || r.Value.Halt != deleting {
			return ignoreNotFound(err)
		}
		if s.o.Passive {
			return fmt.Errorf("%w, which needs a host that runs", errDeleting)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-s.o.Closing.Done():
			return op.ErrClosing
		}
	}
}
