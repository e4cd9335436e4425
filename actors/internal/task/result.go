package task

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/troupe/troupe/actors/internal/agent/history"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/persistence"
)

// These bound the lists of a result, as JSON, so that the whole fits a record and a webhook.
const (
	maxFilesBytes    = 96 << 10
	maxRejectedBytes = 32 << 10
	maxWarningsBytes = 8 << 10
	// maxQuoteBytes bounds the input and the reason of a rejected call.
	maxQuoteBytes = 500
	// maxResultBytes leaves room in a record for the rest of the task.
	maxResultBytes = record.MaxBytes - 96<<10
)

// complete adds to a result what the task's sessions have done, and reports whether they have
// had its prompt.
func (d driver) complete(ctx context.Context, result *session.TaskResult) (prompted bool, err error) {
	if d.t.Location == nil {
		return false, nil
	}
	for _, add := range []func(context.Context, *session.TaskResult) error{d.addSpent, d.addRejected, d.addFiles} {
		err := add(ctx, result)
		switch {
		case err == nil || errors.Is(err, session.ErrNotFound):
		case op.Temporary(err) || d.passing(ctx, err):
			return false, err
		default:
			result.Warnings = append(result.Warnings, "The result is not complete: "+history.Clip(d.describe(err), maxQuoteBytes))
		}
	}
	result.Warnings, _ = fit(result.Warnings, maxWarningsBytes)
	if encodedSize(result) > maxResultBytes { // JSON may take six bytes for one character.
		result.Answer = history.Clip(result.Answer, maxQuoteBytes)
		result.MoreFiles += len(result.Files)
		result.Files = nil
	}
	admitted, err := d.o.Store.Admission(d.t.Session, d.t.Prompt)
	if errors.Is(err, session.ErrNotFound) {
		return false, nil
	}
	return admitted != nil, unlessDamaged(err)
}

// unlessDamaged lets a task end although its session cannot be read.
func unlessDamaged(err error) error {
	if errors.Is(err, persistence.ErrCorrupt) {
		return nil
	}
	return err
}

func (d driver) addSpent(ctx context.Context, result *session.TaskResult) error {
	account, err := d.o.Budgets.Account(ctx, d.t.Session)
	if err != nil {
		return err
	}
	result.Spent = account.Spent
	// A subagent's last charge may still be on its way to the account.
	info, err := d.o.Reader.Info(ctx, d.t.Session)
	if err != nil {
		return err
	}
	total, err := d.o.Reader.Total(ctx, info)
	result.Spent.Cost = max(result.Spent.Cost, total.Cost)
	return err
}

func (d driver) addRejected(ctx context.Context, result *session.TaskResult) error {
	rejected, err := d.Rejected(ctx, d.t.Session)
	result.Rejected = rejected.Calls
	result.MoreRejected = rejected.More
	return err
}

// addFiles lists the session's changes, unless a pushed commit has said what they are.
func (d driver) addFiles(ctx context.Context, result *session.TaskResult) error {
	if result.Commit != "" || d.t.Dropped {
		return nil
	}
	changes, err := d.o.Changes(ctx, d.t.Session, false)
	files := make([]session.ChangedFile, len(changes.Files))
	for i, f := range changes.Files {
		files[i] = session.ChangedFile{File: f.File, Status: f.Status, Additions: f.Additions, Deletions: f.Deletions}
	}
	result.Files, result.MoreFiles = fitFiles(files)
	for _, omitted := range changes.Omitted {
		result.Warnings = append(result.Warnings, fmt.Sprintf("The changed files leave out %s: %s.", omitted.Name, omitted.Reason))
	}
	return err
}

func fitFiles(files []session.ChangedFile) ([]session.ChangedFile, int) {
	return fit(files, maxFilesBytes)
}

// fit returns the first items that take no more than room as JSON, and counts the others.
func fit[T any](items []T, room int) (kept []T, more int) {
	for i, item := range items {
		room -= encodedSize(item) + len(",")
		if room < 0 {
			return items[:i], len(items) - i
		}
	}
	return items, 0
}

func encodedSize(value any) int {
	text, _ := json.Marshal(value) // A result holds only strings, numbers and JSON that has been parsed.
	return len(text)
}

// Rejected returns the calls of any session and its subagents that a rule, a plugin or an
// answer has kept from running.
func (s *Service) Rejected(ctx context.Context, id string) (session.Rejections, error) {
	all := session.Rejections{Calls: []session.RejectedCall{}}
	if _, err := s.o.Reader.Info(ctx, id); err != nil {
		return all, err
	}
	room := maxRejectedBytes
	keep := func(call session.RejectedCall) {
		room -= encodedSize(call)
		if room < 0 {
			all.More++
		} else {
			all.Calls = append(all.Calls, call)
		}
	}
	err := s.visitTree(ctx, id, func(string) {}, func(state *lifecycle.State) error {
		finder := rejectionFinder{calls: map[string]session.Call{}, asked: map[string]string{}, found: keep}
		return s.o.Store.Replay(state.Info.ID, 0, func(e session.Event) bool {
			finder.apply(e)
			return ctx.Err() == nil
		})
	})
	return all, errors.Join(err, ctx.Err())
}

// rejectionFinder finds the rejected calls in one session's events.
type rejectionFinder struct {
	// calls are the open ones by their ids, and asked has the call of each open request.
	calls map[string]session.Call
	asked map[string]string
	found func(session.RejectedCall)
}

func (f rejectionFinder) apply(e session.Event) {
	reject := func(id, reason string) {
		call := f.calls[id]
		f.found(session.RejectedCall{
			Session: e.Session,
			Call:    id,
			Tool:    history.Clip(call.Tool, maxQuoteBytes),
			Input:   history.Clip(call.Arguments, maxQuoteBytes),
			Reason:  history.Clip(reason, maxQuoteBytes),
		})
	}
	switch d := e.Data.(type) {
	case session.ToolCalled:
		f.calls[d.Call.ID] = d.Call
	case session.Asked:
		f.asked[d.ID] = d.Call
	case session.Answered:
		// A rejection with no feedback ends the turn, and its call is settled as aborted.
		if d.Answer.Decision == session.Reject && d.Answer.Feedback == "" {
			reject(f.asked[d.Request], "A person declined the call.")
		}
		delete(f.asked, d.Request)
	case session.ToolSettled:
		if failure := d.Result.Failure; failure != nil && failure.Type == session.FailureRejected {
			reject(d.Call, failure.Message)
		}
		delete(f.calls, d.Call)
	}
}
