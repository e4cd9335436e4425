package seed

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
)

const (
	// maxForkMessages bounds a fork, which keeps its messages' ids in memory.
	maxForkMessages = 200_000
	// A title of longTitleBytes or more gets no suffix, so that forks of forks stay within the limit on titles.
	longTitleBytes = op.MaxTitleBytes / 2
)

// Fork makes a new session with a copy of the messages before the given one, or of all
// finished messages if before is empty. With files, it works in a copy of the origin's workspace.
func (s *Seeder) Fork(ctx context.Context, id, before string, files bool) (session.Info, error) {
	view, err := s.Reader.View(ctx, id)
	if err != nil {
		return session.Info{}, err
	}
	origin := view.State
	end, err := s.forkEnd(ctx, origin, before)
	if err != nil {
		return session.Info{}, err
	}
	if err := s.BeforeFork(ctx, &origin.Info); err != nil {
		return session.Info{}, err
	}
	messages := s.Store.FinishedMessages(ctx, origin, end)
	last, err := lastID(messages)
	if err != nil {
		return session.Info{}, err
	}

	setup := origin.Info.Setup
	setup.Parent = ""
	setup.Depth = 0
	setup.Task = session.TaskRef{}
	switch {
	case before != "":
		setup.Fork = &session.Fork{Session: id, Message: before, Before: true}
	case last != "":
		setup.Fork = &session.Fork{Session: id, Message: last}
	default:
		return session.Info{}, fmt.Errorf("%w: session %s has no message to fork", session.ErrInvalid, id)
	}
	if setup.Title != "" && len(setup.Title) < longTitleBytes {
		setup.Title += " (fork)"
	}
	request := op.Seed{ID: ids.NewSession(), Setup: setup, Instructions: origin.Instructions}
	if files {
		return s.createInCopy(ctx, request, withNewIDs(messages), origin, end)
	}
	info, err := s.create(ctx, request, withNewIDs(messages))
	if err != nil {
		return session.Info{}, err
	}
	return s.confirm(context.WithoutCancel(ctx), info, last)
}

// confirm takes a new fork back if its origin has lost the last copied message meanwhile, by a
// delete or a revert. Nothing has kept that message's snapshots from being freed then.
func (s *Seeder) confirm(ctx context.Context, fork session.Info, last string) (session.Info, error) {
	if last == "" {
		return fork, nil
	}
	_, lost := s.Reader.Message(ctx, fork.Fork.Session, last)
	if !errors.Is(lost, session.ErrNotFound) && !errors.Is(lost, session.ErrNoEntry) {
		return fork, nil
	}
	_, err := op.Ask(ctx, s.Sessions, fork.ID, op.Delete{})
	return session.Info{}, errors.Join(lost, err)
}

// createInCopy is create in a new workspace, which has origin's files as they were before the event at end.
func (s *Seeder) createInCopy(
	ctx context.Context, request op.Seed, messages Messages, origin *lifecycle.State, end uint64,
) (session.Info, error) {
	at, discard, err := s.CopyFiles(ctx, origin, end)
	if err != nil {
		return session.Info{}, err
	}
	request.Setup.Directory = at.Directory
	request.Setup.Project = at.Project
	request.Setup.Fork.Root = rootOf(origin.Info.Setup)
	info, err := s.create(ctx, request, withRoot(messages, request.Setup.Fork.Root, rootOf(request.Setup)))
	if err != nil {
		discard()
	}
	return info, err
}

func rootOf(setup session.Setup) string {
	return strings.TrimSuffix(setup.Directory, "/"+setup.Subpath)
}

// withRoot hands the snapshots of one workspace to its copy, so that a fork can undo the steps that it has copied.
func withRoot(messages Messages, from, to string) Messages {
	return func(yield func(session.Message, error) bool) {
		for m, err := range messages {
			if m.Snapshot != nil && m.Snapshot.Root == from {
				m.Snapshot = new(*m.Snapshot)
				m.Snapshot.Root = to
			}
			if !yield(m, err) {
				return
			}
		}
	}
}

// forkEnd returns the sequence number of the first event that a fork leaves out.
func (s *Seeder) forkEnd(ctx context.Context, origin *lifecycle.State, before string) (uint64, error) {
	end := origin.Next
	if before != "" {
		m, err := s.Reader.Message(ctx, origin.Info.ID, before)
		if err != nil {
			return 0, err
		}
		end = min(end, m.Seq)
	}
	if origin.Staged != nil {
		end = min(end, origin.Staged.Seq) // A staged revert has undone the rest, with its changes to files.
	}
	return end, nil
}

// lastID returns the id of the last message, or "" if there is none. It refuses a transcript
// that is too long to fork.
func lastID(messages Messages) (string, error) {
	var last string
	count := 0
	for m, err := range messages {
		if err != nil {
			return "", err
		}
		count++
		if count > maxForkMessages {
			return "", fmt.Errorf("%w: the transcript has more than %d messages", session.ErrInvalid, maxForkMessages)
		}
		last = m.ID
	}
	return last, nil
}

// withNewIDs gives each message a new id, because other hosts want ids to be unique across sessions.
func withNewIDs(messages Messages) Messages {
	return func(yield func(session.Message, error) bool) {
		prefix := ids.New("msg_")
		position := 0
		newIDs := map[string]string{}
		for m, err := range messages {
			newIDs[m.ID] = fmt.Sprintf("%s_%d", prefix, position)
			position++
			m.ID = newIDs[m.ID]
			m.Keep = newIDs[m.Keep]
			if !yield(m, err) {
				return
			}
		}
	}
}
