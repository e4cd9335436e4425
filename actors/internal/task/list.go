package task

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/record"
)

const defaultPage = 50

// List returns a page of tasks: those of a batch in their order, or else the others by their ids.
func (s *Service) List(ctx context.Context, q session.TaskQuery) (session.TaskPage, error) {
	limit := cmp.Or(q.Limit, defaultPage)
	if limit < 0 || limit > pageSize {
		return session.TaskPage{}, invalid("the limit must be from 1 to %d", pageSize)
	}
	if q.Batch != "" {
		return s.listBatch(ctx, q, limit)
	}
	return s.listLone(ctx, q, limit)
}

// listLone takes the last task's qualified id as its cursor.
func (s *Service) listLone(ctx context.Context, q session.TaskQuery, limit int) (session.TaskPage, error) {
	page := session.TaskPage{Tasks: []session.Task{}}
	owner, seen := ownerIn(ctx, q.User)
	if !seen {
		return page, nil
	}
	everybody := (q.User == "" || q.User == session.AnyUser) && !identity.From(ctx).Member()
	query := record.Query{Scope: loneList, After: keyOf(session.TaskRef{ID: q.Cursor}), Limit: limit}
	if !everybody && owner != "" {
		query.Scope = userList(owner, allList)
	}
	found, err := s.tasks.List(query)
	for _, r := range found {
		if everybody || r.Value.User == owner {
			page.Tasks = append(page.Tasks, show(ctx, &r.Value))
		}
	}
	if len(found) == limit {
		last := found[limit-1].Value
		page.Next = qualified(last.User, last.ID)
	}
	return page, err
}

// listBatch takes the place at which to begin as its cursor.
func (s *Service) listBatch(ctx context.Context, q session.TaskQuery, limit int) (session.TaskPage, error) {
	page := session.TaskPage{Tasks: []session.Task{}}
	from, err := strconv.Atoi(cmp.Or(q.Cursor, "0"))
	if err != nil || from < 0 {
		return page, invalid("the cursor %.100q is not the next of an earlier page", q.Cursor)
	}
	id, err := s.resolveBatch(ctx, session.BatchRef{ID: q.Batch, User: q.User})
	if err != nil {
		return page, err
	}
	b, err := s.batches.Get(id)
	if err != nil {
		return page, err
	}
	for first := from - from%pageSize; first < b.Value.Places; first += pageSize {
		found, err := s.inOrder(pageOf(id, first))
		if err != nil {
			return page, err
		}
		for _, t := range found {
			if t.Place < from || t.Erased {
				continue
			}
			if len(page.Tasks) == limit {
				page.Next = strconv.Itoa(t.Place)
				return page, nil
			}
			page.Tasks = append(page.Tasks, show(ctx, t))
		}
	}
	return page, nil
}

// inOrder returns the tasks in one of a batch's lists, by their places.
func (s *Service) inOrder(list string) ([]*task, error) {
	found, err := s.tasks.List(record.Query{Scope: list})
	tasks := make([]*task, len(found))
	for i := range found {
		tasks[i] = &found[i].Value
	}
	slices.SortFunc(tasks, func(a, b *task) int { return cmp.Compare(a.Place, b.Place) })
	return tasks, err
}
