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
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/ids"
	"github.com/troupe/troupe/internal/permission"
	"github.com/troupe/troupe/internal/workspace"
)

// These are rewritten with a session's listing, so they stay small.
const (
	maxTitleBytes    = 4 << 10
	maxMetadataBytes = 32 << 10
	maxRulesBytes    = 64 << 10
	maxModelBytes    = 1 << 10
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
	if err := cmp.Or(h.Ready(), checkID("ses", id), h.checkAgent(n.Agent), h.checkModel(n.Model),
		checkChange(session.Changed{Title: &n.Title, Metadata: n.Metadata, Rules: &n.Rules})); err != nil {
		return session.Info{}, err
	}
	location, err := h.locate(ctx, n)
	if err != nil {
		return session.Info{}, err
	}
	info, err := ask[session.Info](ctx, h, id, createOp{ID: id, Setup: session.Setup{
		Parent: n.Parent, Directory: location.Directory, Project: location.Project, Subpath: location.Subpath,
		Title: n.Title, Agent: n.Agent, Model: n.Model, Metadata: bytes.Clone(n.Metadata), Rules: slices.Clone(n.Rules),
	}})
	if err != nil || n.Parent == "" || info.Parent != n.Parent {
		return info, err
	}
	// No write spans two sessions, so the parent's deletion may have missed this child.
	ctx = context.WithoutCancel(ctx)
	if _, err := h.living(ctx, n.Parent); errors.Is(err, session.ErrNotFound) {
		return session.Info{}, errors.Join(err, h.Delete(ctx, id))
	}
	return info, nil
}

func (h *Host) locate(ctx context.Context, n NewSession) (location workspace.Location, err error) {
	switch {
	case n.Parent != "":
		var parent session.Info
		parent, err = h.living(ctx, n.Parent)
		n.Directory = parent.Directory
	case n.Directory == "":
		n.Directory, err = os.Getwd()
	}
	if err != nil {
		return location, err
	}
	return workspace.Resolve(n.Directory)
}

// living is Info for a session that is not being deleted.
func (h *Host) living(ctx context.Context, id string) (session.Info, error) {
	v, err := h.view(ctx, id)
	if err != nil {
		return session.Info{}, err
	}
	if v.state.Deleting {
		return session.Info{}, fmt.Errorf("%w: %s", session.ErrNotFound, id)
	}
	return v.state.Info, nil
}

type createOp lifecycle.Create

func (op createOp) perform(c *coordinator, r *request) {
	if c.erased {
		r.finish(nil, fmt.Errorf("%w: session %s was deleted, and its id cannot be used again", session.ErrConflict, op.ID))
		return
	}
	err := c.command(lifecycle.Create(op))
	r.finish(c.state.Info, err)
}

// Change sets those of a session's properties that change sets.
func (h *Host) Change(ctx context.Context, id string, change session.Changed) error {
	if err := checkChange(change); err != nil {
		return err
	}
	change.Metadata = bytes.Clone(change.Metadata)
	if change.Rules != nil {
		change.Rules = new(append([]session.Rule{}, *change.Rules...)) // JSON would lose a nil slice
	}
	return h.command(ctx, id, lifecycle.Change(change))
}

func checkID(prefix, id string) error {
	if !ids.Valid(prefix, id) {
		return fmt.Errorf("%w: the id %.300q must begin with %q, and have at most %d letters, digits and _-:.@+=,%%",
			session.ErrInvalid, id, prefix, ids.MaxLength)
	}
	return nil
}

func (h *Host) checkAgent(agent string) error {
	if agent != "" && agent != h.policy.Agent {
		return fmt.Errorf("%w: unknown agent %.100q; this host has %q", session.ErrInvalid, agent, h.policy.Agent)
	}
	return nil
}

func (h *Host) checkModel(ref session.ModelRef) error {
	if ref == (session.ModelRef{}) {
		return nil
	}
	if err := checkSize("the model's name", len(ref.String())+len(ref.Variant), maxModelBytes); err != nil {
		return err
	}
	if _, err := h.config.Endpoint(ref); err != nil {
		return fmt.Errorf("%w: %w", session.ErrInvalid, err)
	}
	return nil
}

func checkChange(c session.Changed) error {
	if c.Title != nil {
		if err := checkSize("the title", len(*c.Title), maxTitleBytes); err != nil {
			return err
		}
	}
	if c.Rules != nil {
		text, _ := json.Marshal(*c.Rules) // strings always encode
		if err := cmp.Or(checkSize("the permission rules", len(text), maxRulesBytes), permission.Validate(*c.Rules)); err != nil {
			return err
		}
	}
	return cmp.Or(checkSize("the metadata", len(c.Metadata), maxMetadataBytes), checkMetadata(c.Metadata))
}

func checkSize(what string, size, limit int) error {
	if size > limit {
		return fmt.Errorf("%w: %s: %d bytes is over the limit of %d", session.ErrInvalid, what, size, limit)
	}
	return nil
}

func checkMetadata(metadata json.RawMessage) error {
	if metadata != nil && !isObject(metadata) {
		return fmt.Errorf("%w: the metadata is not a JSON object", session.ErrInvalid)
	}
	return nil
}

func isObject(text []byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) && json.Valid(text)
}
