// Package seed makes a session from a transcript: a fork of another session, or an import.
//
// It guarantees that the new session appears whole or not at all, that it shares no blob
// with its origin, and that only a few megabytes of the transcript are in memory at a time.
// This is the sender's side of [op.Seed]; the new session's coordinator writes the parts.
package seed

import (
	"context"
	"fmt"
	"iter"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/read"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/codec"
	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/base/media"
)

// PartBytes is about how much of a transcript goes to its new session in one request.
const PartBytes = 4 << 20

// Messages yields a transcript, oldest message first. It may end with an error.
type Messages = iter.Seq2[session.Message, error]

// Seeder forks and imports sessions. Every field is required. It is safe for concurrent use.
type Seeder struct {
	Sessions op.Sessions
	Store    *store.Store
	Reader   *read.Reader
	Deleted  Deleted
	// InFlight is charged for the blobs of a part while they are in memory.
	InFlight *inflight.Budget
	// Images are the limits to which imported images are fitted.
	Images media.Limits
	// Ready returns why the host takes no new work, or nil.
	Ready func() error
	// CheckDisk refuses a user who is past their limit on disk.
	CheckDisk func(ctx context.Context, user string) error
	// BeforeFork may refuse a fork of the given session.
	BeforeFork func(context.Context, *session.Info) error
	// CopyFiles makes a managed workspace with a session's files as they were before an event.
	CopyFiles func(ctx context.Context, origin *lifecycle.State, end uint64) (at session.Location, discard func(), err error)
	// Attach ties the new session to its parent, if it has one.
	Attach func(context.Context, session.Info) error
}

// create makes the session that request describes, with the messages.
func (s *Seeder) create(ctx context.Context, request op.Seed, messages Messages) (session.Info, error) {
	if err := s.CheckDisk(ctx, request.Setup.User); err != nil {
		return session.Info{}, err
	}
	u := upload{seeder: s, part: request}
	info, err := u.sendAll(ctx, messages)
	if err != nil {
		u.abort(ctx)
		return session.Info{}, err
	}
	return info, nil
}

// upload sends one transcript in parts.
type upload struct {
	seeder *Seeder
	// part is the one that is being filled.
	part op.Seed
	// messageBytes is the encoded size of its messages, and blobBytes that of the blobs which they name.
	messageBytes, blobBytes int64
}

func (u *upload) sendAll(ctx context.Context, messages Messages) (session.Info, error) {
	for m, err := range messages {
		if err != nil {
			return session.Info{}, err
		}
		if err := u.add(m); err != nil {
			return session.Info{}, err
		}
		if u.messageBytes+u.blobBytes < PartBytes {
			continue
		}
		seeded, err := u.send(ctx, true)
		if err != nil {
			return session.Info{}, err
		}
		u.part.After = seeded.Mark
	}
	seeded, err := u.send(ctx, false)
	if err != nil {
		return session.Info{}, err
	}
	return seeded.Info, u.seeder.Attach(ctx, seeded.Info)
}

func (u *upload) add(m session.Message) error {
	record, err := codec.Encode(session.Event{Data: session.Copied{Message: m}})
	if err != nil {
		return fmt.Errorf("%w: message %s: %w", session.ErrInvalid, m.ID, err)
	}
	u.messageBytes += int64(len(record))
	for _, blob := range m.Blobs() {
		u.blobBytes += blob.Size
	}
	u.part.Messages = append(u.part.Messages, m)
	return nil
}

// send has the new session write the current part, and begins an empty one.
func (u *upload) send(ctx context.Context, more bool) (op.Seeded, error) {
	if err := ctx.Err(); err != nil {
		return op.Seeded{}, err
	}
	if err := u.seeder.Ready(); err != nil {
		return op.Seeded{}, err
	}
	claim, err := u.seeder.InFlight.Await(ctx, inflight.Loaded, u.blobBytes)
	if err != nil {
		return op.Seeded{}, err
	}
	defer claim.Release()

	part := u.part
	part.More = more
	u.part.Messages = nil
	u.messageBytes = 0
	u.blobBytes = 0
	// The blobs' content goes along, so that the copy outlives the original.
	for i, m := range part.Messages {
		part.Messages[i], err = u.seeder.Store.LoadMessage(m)
		if err != nil {
			return op.Seeded{}, err
		}
	}
	// The reply is always awaited, because an abort needs its mark.
	return op.Ask(context.WithoutCancel(ctx), u.seeder.Sessions, part.ID, part)
}

// abort erases the parts that have been written, if any.
func (u *upload) abort(ctx context.Context) {
	if u.part.After == (op.SeedMark{}) {
		return
	}
	request := op.Seed{ID: u.part.ID, Setup: u.part.Setup, After: u.part.After, Abort: true}
	// If this fails, recovery erases the session.
	_, _ = op.Ask(context.WithoutCancel(ctx), u.seeder.Sessions, request.ID, request)
}
