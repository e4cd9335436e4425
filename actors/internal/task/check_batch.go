package task

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/internal/family"
	"github.com/troupe/troupe/actors/session"
)

const (
	maxParallel = 1000
	// maxBatchBytes bounds the prompts, attachments and schemas of one submission, with its
	// defaults filled in.
	maxBatchBytes = 256 << 20
)

// refusals gathers why a batch's tasks are refused, so that all can be mended at once.
type refusals []error

// add names the task at an index, unless an earlier one has the same cause, as a wrong default gives.
func (r *refusals) add(index int, id string, cause error) {
	known := slices.ContainsFunc(*r, func(err error) bool { return errors.Unwrap(err).Error() == cause.Error() })
	if !known && len(*r) < maxRefusals {
		*r = append(*r, fmt.Errorf("task %d (%.300s): %w", index+1, id, cause))
	}
}

// checkBatch checks a batch and each of its tasks.
func (s *Service) checkBatch(ctx context.Context, n session.NewBatch) ([]*draft, error) {
	if err := checkBatchFields(n); err != nil {
		return nil, err
	}
	var (
		c      = s.newChecker()
		drafts = make([]*draft, len(n.Tasks))
		// numbers has the number of the task that has taken each id, and each branch.
		numbers = map[[2]string]int{}
		size    = 0
		refused refusals
	)
	for i, row := range withIDs(n.Tasks) {
		d, err := c.check(ctx, n.ID, withDefaults(row, n.Defaults))
		if err == nil && n.Budget != nil {
			err = c.checkPrice(d.Spec.Model, *n.Budget)
		}
		if err != nil {
			refused.add(i, row.ID, err)
			continue
		}
		id := [2]string{"", d.ID}
		if first := numbers[id]; first > 0 {
			return nil, invalid("task %d (%s) has the same id as task %d", i+1, d.ID, first)
		}
		numbers[id] = i + 1
		if d.Spec.Push != "" {
			branch := [2]string{d.Spec.Source.Repository.URL, d.Spec.Push}
			if first := numbers[branch]; first > 0 {
				return nil, invalid("task %d (%s) pushes to the branch %s, as task %d does", i+1, d.ID, d.Spec.Push, first)
			}
			numbers[branch] = i + 1
		}
		size += len(d.content)
		if size > maxBatchBytes {
			return nil, invalid("the tasks' prompts, attachments and schemas take more than %d MiB", maxBatchBytes>>20)
		}
		drafts[i] = d
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return drafts, errors.Join(refused...)
}

func checkBatchFields(n session.NewBatch) error {
	switch {
	case len(n.Tasks) > session.MaxBatchTasks:
		return invalid("the batch has %d tasks, and the limit is %d", len(n.Tasks), session.MaxBatchTasks)
	case n.Parallel < 0 || n.Parallel > maxParallel:
		return invalid("from 1 to %d tasks may run at once, and not %d", maxParallel, n.Parallel)
	case n.Defaults.ID != "" || n.Defaults.Push != "":
		return invalid("the defaults may have no id and no branch to push, since each task needs its own")
	}
	if err := checkID("batch", n.ID); err != nil {
		return err
	}
	return family.CheckBudget(n.Budget)
}

// withIDs gives each task that has no id one that comes from its content, so that it keeps
// it when others are added or moved.
func withIDs(rows []session.NewTask) []session.NewTask {
	rows = slices.Clone(rows)
	copies := map[string]int{}
	for i := range rows {
		if rows[i].ID != "" {
			continue
		}
		text, _ := json.Marshal(rows[i]) // A row that does not encode is refused by its check.
		id := digest(text)[:12]
		copies[id]++
		if copies[id] > 1 {
			id = fmt.Sprintf("%s-%d", id, copies[id])
		}
		rows[i].ID = id
	}
	return rows
}

func withDefaults(n, defaults session.NewTask) session.NewTask {
	n.Prompt = cmp.Or(n.Prompt, defaults.Prompt)
	n.Command = cmp.Or(n.Command, defaults.Command)
	n.Title = cmp.Or(n.Title, defaults.Title)
	n.Agent = cmp.Or(n.Agent, defaults.Agent)
	n.Model = cmp.Or(n.Model, defaults.Model)
	n.Budget = cmp.Or(n.Budget, defaults.Budget)
	n.TimeoutMs = cmp.Or(n.TimeoutMs, defaults.TimeoutMs)
	n.Approvals = cmp.Or(n.Approvals, defaults.Approvals)
	if n.Files == nil {
		n.Files = defaults.Files
	}
	if n.Schema == nil {
		n.Schema = defaults.Schema
	}
	if n.Repository == "" && n.Directory == "" {
		n.Repository = defaults.Repository
		n.Directory = defaults.Directory
	}
	if n.Repository != "" {
		n.Ref = cmp.Or(n.Ref, defaults.Ref)
		n.Setup = cmp.Or(n.Setup, defaults.Setup)
	}
	return n
}
