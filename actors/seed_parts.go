package actors

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/codec"
	"github.com/troupe/troupe/internal/base/inflight"
)

const (
	// A transcript goes to its new session in parts of about seedPartBytes, so that
	// no more of it is in memory. One append takes seedBatch messages.
	seedPartBytes = 4 << 20
	seedBatch     = 256
	// seedTimeout is how long a transcript's next part may take before its sender
	// counts as gone.
	seedTimeout = time.Minute
)

type seedOp op.Seed

// seed creates the session of op with the messages, whole or not at all.
func (h *Host) seed(ctx context.Context, o op.Seed, messages iter.Seq2[session.Message, error]) (session.Info, error) {
	s := seeder{host: h, op: o}
	info, err := s.sendAll(ctx, messages)
	if err != nil && s.op.After != (op.SeedMark{}) {
		abort := op.Seed{ID: o.ID, Setup: o.Setup, After: s.op.After, Abort: true}
		_, _ = op.Ask(context.WithoutCancel(ctx), h.sessions, o.ID, abort) // If this is lost, recovery erases the session.
	}
	return info, err
}

// seeder gathers messages into parts.
type seeder struct {
	host *Host
	op   op.Seed
	// The size of op's messages as they are, and that of the blobs which they name.
	inlineBytes, blobBytes int64
}

func (s *seeder) sendAll(ctx context.Context, messages iter.Seq2[session.Message, error]) (session.Info, error) {
	for m, err := range messages {
		if err == nil {
			err = s.add(m)
		}
		if err == nil && s.inlineBytes+s.blobBytes >= seedPartBytes {
			_, err = s.send(ctx, true)
		}
		if err != nil {
			return session.Info{}, err
		}
	}
	return s.send(ctx, false)
}

func (s *seeder) add(m session.Message) error {
	record, err := codec.Encode(session.Event{Data: session.Copied{Message: m}})
	if err != nil {
		return fmt.Errorf("%w: message %s: %w", session.ErrInvalid, m.ID, err)
	}
	s.inlineBytes += int64(len(record))
	for _, b := range m.Input.Blobs() {
		s.blobBytes += b.Size
	}
	s.op.Messages = append(s.op.Messages, m)
	return nil
}

// send writes the messages so far. Only the last part returns the session.
func (s *seeder) send(ctx context.Context, more bool) (info session.Info, err error) {
	h, part := s.host, s.op
	if err := ctx.Err(); err != nil {
		return info, err
	}
	if err := h.Ready(); err != nil {
		return info, err
	}
	// A copy has blobs of its own, so that it outlives the original.
	claim, err := h.bytesInFlight.Await(ctx, inflight.Loaded, s.blobBytes)
	if err != nil {
		return info, err
	}
	defer claim.Release()
	for i, m := range part.Messages {
		if part.Messages[i].Input, err = h.store.LoadBlobs(m.Input); err != nil {
			return info, err
		}
	}
	s.op.Messages, s.inlineBytes, s.blobBytes = nil, 0, 0

	ctx = context.WithoutCancel(ctx) // An abort must know where the part has left the session.
	part.More = more
	seeded, err := op.Ask(ctx, h.sessions, part.ID, part)
	if err != nil {
		return info, err
	}
	if !more {
		return h.attachChild(ctx, seeded.Info)
	}
	s.op.After = seeded.Mark
	return info, nil
}

func (o seedOp) perform(c *coordinator, r *request) {
	err := c.flush()
	if err == nil {
		err = o.check(c)
	}
	if err != nil {
		r.finish(nil, err)
		return
	}
	if !o.Abort {
		err = o.write(c)
	}
	if o.Abort || err != nil {
		c.report(lifecycle.Delete{})
	}
	r.finish(op.Seeded{Mark: op.SeedMark{Epoch: c.owner.Epoch, Next: c.state.Next}, Info: c.state.Info}, err)
}

// check returns why the part does not belong in the session as it is.
func (o seedOp) check(c *coordinator) error {
	if o.After != (op.SeedMark{}) {
		if o.After != (op.SeedMark{Epoch: c.owner.Epoch, Next: c.state.Next}) {
			return fmt.Errorf("%w: the copy of session %s was cut short; try again", session.ErrUnavailable, o.ID)
		}
		return nil
	}
	if c.state.Seeding && c.host.now().Time().Sub(c.state.Last.Time()) > seedTimeout {
		c.report(lifecycle.Delete{})
	}
	switch {
	case c.state.Deleting:
		return fmt.Errorf("%w: session %s is being deleted; try again", session.ErrUnavailable, o.ID)
	case c.state.Next > 0:
		return fmt.Errorf("%w: session %s exists", session.ErrConflict, o.ID)
	}
	return nil
}

func (o seedOp) write(c *coordinator) (err error) {
	c.history = nil
	if o.After == (op.SeedMark{}) {
		if err := c.command(lifecycle.Create{ID: o.ID, Setup: o.Setup, Seeding: true}); err != nil {
			return err
		}
	}
	for i, m := range o.Messages {
		if m.Kind != session.UserMessage && m.Kind != session.SyntheticMessage {
			continue // Only a prompt is read with its blobs.
		}
		if o.Messages[i].Input, err = c.host.store.PutBlobs(c.owner, m.Input); err != nil {
			return fmt.Errorf("%w: %w", session.ErrUnavailable, err)
		}
	}
	for batch := range slices.Chunk(o.Messages, seedBatch) {
		if err := c.command(lifecycle.Seed{Messages: batch}); err != nil {
			return err
		}
	}
	if o.More {
		return nil
	}
	return c.command(lifecycle.Seed{Instructions: o.Instructions, Done: &o.Done})
}
