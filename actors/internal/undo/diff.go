package undo

import (
	"context"
	"fmt"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

const (
	defaultContextLines = 3
	// maxDiffBytes bounds the patches of one diff.
	maxDiffBytes = 16 << 20
)

// Diff returns what the steps of some turns have changed in the workspace.
func (s *Service) Diff(ctx context.Context, id string, q session.DiffQuery) ([]session.FileDiff, error) {
	state, err := s.state(ctx, id)
	if err != nil {
		return nil, err
	}
	turns, err := s.turns(state, q)
	if err != nil {
		return nil, err
	}
	contextLines := defaultContextLines
	if q.Context != nil {
		contextLines = *q.Context
	}
	if contextLines < 0 {
		return nil, fmt.Errorf("%w: the number of context lines is negative", session.ErrInvalid)
	}
	checkout, err := s.Offer.Of(&state.Info).Open(ctx)
	if err != nil {
		return nil, err
	}
	defer checkout.Release()
	root, work, err := s.workOf(ctx, state, turns)
	if err != nil {
		return nil, err
	}
	return s.patches(ctx, state.Info.User, root, work.AllChanges(), contextLines, maxDiffBytes)
}

// turns widens the query's messages to whole turns. An idle message ends each turn.
func (s *Service) turns(state *lifecycle.State, q session.DiffQuery) (messageRange, error) {
	first, err := s.firstSeq(state, q.From)
	if err != nil {
		return messageRange{}, err
	}
	last := first
	if q.To != "" {
		last, err = s.Reader.MessageSeq(state.Info.ID, q.To)
		if err != nil {
			return messageRange{}, err
		}
	}
	if last < first {
		return messageRange{}, fmt.Errorf("%w: the diff ends before it begins", session.ErrInvalid)
	}
	turns := messageRange{stopAt: func(m session.Message) bool { return m.Kind == session.IdleMessage && m.Seq >= last }}
	previousEnd, err := s.Store.Last(state, session.IdleMessage, first)
	if previousEnd != nil {
		turns.from = previousEnd.Seq + 1
	}
	return turns, err
}

// firstSeq returns the sequence number of a message, or of the latest prompt if message is empty.
func (s *Service) firstSeq(state *lifecycle.State, message string) (uint64, error) {
	if message != "" {
		return s.Reader.MessageSeq(state.Info.ID, message)
	}
	prompt, err := s.Store.Last(state, session.UserMessage, state.Next)
	if prompt == nil {
		return 0, err
	}
	return prompt.Seq, nil
}

// snapshotPair names the two snapshots that a change lies between.
type snapshotPair struct{ from, to string }

// patches describes changes, in their order. A patch that would take the total over maxBytes is left empty.
func (s *Service) patches(
	ctx context.Context, owner, root string, changes []session.FileChange, contextLines, maxBytes int,
) ([]session.FileDiff, error) {
	filesBetween := map[snapshotPair][]string{}
	for _, c := range changes {
		pair := snapshotPair{c.From, c.To}
		filesBetween[pair] = append(filesBetween[pair], c.File)
	}
	room := maxBytes
	diffOf := map[session.FileChange]session.FileDiff{}
	for pair, files := range filesBetween {
		diffs, err := s.Snapshots.Diff(ctx, root, pair.from, pair.to, files, contextLines)
		if err != nil {
			return nil, err
		}
		for _, d := range diffs {
			d.Patch = s.Secrets(owner).Redact(d.Patch)
			if len(d.Patch) > room {
				d.Patch = ""
			}
			room -= len(d.Patch)
			diffOf[session.FileChange{File: d.File, From: pair.from, To: pair.to}] = d
		}
	}
	var ordered []session.FileDiff
	for _, c := range changes {
		if d, differs := diffOf[c]; differs {
			ordered = append(ordered, d)
		}
	}
	return ordered, nil
}
