package actors

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/workspace"
)

// NewSession describes a session to create. Every field is optional.
type NewSession struct {
	// ID begins with "ses". If that session exists, it is returned as it is.
	ID string
	// Parent makes a child, which works in its parent's directory.
	Parent string
	// Directory is an absolute path. The default is the host's working directory.
	Directory string
	Title     string
	Agent     string
	Model     session.ModelRef
	// Metadata is a JSON object that the host only keeps.
	Metadata json.RawMessage
	Rules    []session.Rule
}

// Create makes a session. It refuses an unknown directory, agent or model.
func (h *Host) Create(ctx context.Context, n NewSession) (session.Info, error) {
	id := cmp.Or(n.ID, ids.NewSession())
	if err := cmp.Or(h.Ready(), checkID("ses", id), h.checkModel(n.Model),
		checkChange(session.Changed{Title: &n.Title, Metadata: n.Metadata, Rules: &n.Rules})); err != nil {
		return session.Info{}, err
	}
	setup := session.Setup{
		Parent: n.Parent, Directory: n.Directory,
		Title: n.Title, Agent: n.Agent, Model: n.Model, Metadata: bytes.Clone(n.Metadata), Rules: slices.Clone(n.Rules),
	}
	if err := h.locate(ctx, &setup); err != nil {
		return session.Info{}, err
	}
	if err := h.checkAgent(ctx, setup.Directory, n.Agent); err != nil {
		return session.Info{}, err
	}
	created, err := op.Ask(ctx, h.sessions, id, op.Create{ID: id, Setup: setup})
	if err != nil {
		return session.Info{}, err
	}
	return h.attachChild(ctx, created.Info)
}

// attachChild finishes the creation of a session, if that has a parent.
func (h *Host) attachChild(ctx context.Context, info session.Info) (session.Info, error) {
	id := info.ID
	if info.Parent == "" {
		return info, nil
	}
	// No write spans two sessions, so the parent's deletion may have missed this child.
	ctx = context.WithoutCancel(ctx)
	if _, err := h.living(ctx, info.Parent); errors.Is(err, session.ErrNotFound) {
		return session.Info{}, errors.Join(err, h.Delete(ctx, id))
	}
	return info, h.inheritMeter(ctx, info.Parent, id)
}

// locate settles where a new session works, and how deep it is.
func (h *Host) locate(ctx context.Context, s *session.Setup) (err error) {
	switch {
	case s.Parent != "":
		var parent session.Info
		parent, err = h.living(ctx, s.Parent)
		s.Directory, s.Depth = parent.Directory, parent.Depth+1
	case s.Directory == "":
		s.Directory, err = os.Getwd()
	}
	if err != nil {
		return err
	}
	at, err := workspace.Resolve(s.Directory)
	s.Directory, s.Project, s.Subpath = at.Directory, at.Project, at.Subpath
	return err
}

// living is Info for a session that is not being deleted.
func (h *Host) living(ctx context.Context, id string) (session.Info, error) {
	v, err := h.view(ctx, id)
	if err != nil {
		return session.Info{}, err
	}
	if v.State.Deleting {
		return session.Info{}, fmt.Errorf("%w: %s", session.ErrNotFound, id)
	}
	return v.State.Info, nil
}

type createOp lifecycle.Create

func (o createOp) perform(c *coordinator, r *request) {
	if c.erased && c.state.Next == 0 {
		r.finish(nil, fmt.Errorf("%w: session %s was deleted, and its id cannot be used again", session.ErrConflict, o.ID))
		return
	}
	err := c.command(lifecycle.Create(o))
	r.finish(op.Created{Info: c.state.Info}, err)
}
