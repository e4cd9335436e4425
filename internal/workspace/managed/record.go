package managed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/mirror"
)

const (
	defaultPage = 50
	maxPage     = 1000

	// The lists of the table. A workspace is unfinished while it is made or deleted, and
	// baseless if its base is not in the journal.
	scopeReady      = "ready"
	scopeUnfinished = "unfinished"
	scopeBaseless   = "baseless"
)

// stored is a workspace's record. What changes with its files is in its chain instead.
type stored struct {
	session.Workspace
	Creator identity.Caller   `json:"creator,omitzero"`
	Origin  mirror.Repository `json:"origin"`
	// Attempt is random, and names the creation that may finish or erase the record.
	Attempt string      `json:"attempt"`
	Base    mirror.Base `json:"base,omitzero"`
	// Pristine is the snapshot of a fresh clone of Base, which the chain builds on.
	Pristine string `json:"pristine,omitempty"`
	Baseless bool   `json:"baseless,omitempty"`
	// Intent is a push that has been decided on, and not seen to end.
	Intent *intent `json:"intent,omitempty"`
	// SealedSetup is the setup command if that holds a secret. Setup then has it redacted.
	SealedSetup string `json:"sealedSetup,omitempty"`
	// Losses say what the latest rebuild could not bring back.
	Losses []string `json:"losses,omitempty"`
}

var kind = record.Kind[stored]{Name: "workspace", Index: func(s *stored) record.Index {
	if s.State != session.WorkspaceReady {
		return record.Index{Scopes: []string{scopeUnfinished}}
	}
	scopes := []string{scopeReady}
	if s.Baseless {
		scopes = append(scopes, scopeBaseless)
	}
	if s.User != "" {
		scopes = append(scopes, scopeOf(s.User))
	}
	return record.Index{Scopes: scopes, Created: s.Created}
}}

// public returns the workspace as callers see it.
func (s stored) public() session.Workspace {
	w := s.Workspace
	if s.Intent != nil {
		w.Push = &s.Intent.Push
	}
	w.Warnings = slices.Concat(w.Warnings, s.Losses)
	return w
}

func (s stored) project() string {
	at, _ := workspace.ManagedLocation(s.Directory)
	return at.Project
}

// read returns a workspace's record, in whatever state.
func (m *Manager) read(id string) (stored, error) {
	r, err := m.table.Get(id)
	if errors.Is(err, session.ErrNotFound) {
		err = workspace.Unknown(id)
	}
	return r.Value, err
}

// readReady returns the record of a workspace that can be used.
func (m *Manager) readReady(id string) (stored, error) {
	s, err := m.read(id)
	switch {
	case err != nil:
		return stored{}, err
	case s.State == session.WorkspaceCreating:
		return stored{}, fmt.Errorf("%w: the workspace %s is still being made", session.ErrUnavailable, id)
	case s.State == session.WorkspaceDeleting:
		return stored{}, workspace.Unknown(id)
	}
	return s, nil
}

// update changes a workspace's record, and what its slot knows of it.
func (m *Manager) update(ctx context.Context, w *slot, change func(*stored) error) error {
	r, err := m.table.Update(ctx, w.id, change)
	if errors.Is(err, session.ErrNotFound) {
		return workspace.Unknown(w.id)
	}
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	w.stored = r.Value
	return nil
}

// Check refuses a directory in a managed workspace that cannot be used. It passes any other.
func (m *Manager) Check(directory string) error {
	id := workspace.ManagedID(directory)
	if id == "" {
		return nil
	}
	_, err := m.readReady(id)
	return err
}

// Directory returns the location of a workspace that can be used. It reads less than Get.
func (m *Manager) Directory(id string) (string, error) {
	s, err := m.readReady(id)
	return s.Directory, err
}

// Get returns a workspace. It works on any node, and touches no checkout.
func (m *Manager) Get(ctx context.Context, id string) (session.Workspace, error) {
	if err := m.CheckOwner(ctx, id); err != nil {
		return session.Workspace{}, err
	}
	s, err := m.read(id)
	if err != nil {
		return session.Workspace{}, err
	}
	w := s.public()
	switch s.State {
	case session.WorkspaceCreating:
		return w, nil
	case session.WorkspaceDeleting:
		return session.Workspace{}, workspace.Unknown(id)
	}
	last, err := m.lastState(id)
	w.Checkpoint = &last.Checkpoint
	return w, err
}

// List returns a page of the workspaces that are ready, and that the caller may see. It works on any node.
func (m *Manager) List(ctx context.Context, q session.WorkspaceQuery) ([]session.Workspace, error) {
	if q.Limit < 0 || q.Limit > maxPage {
		return nil, fmt.Errorf("%w: a page has at most %d workspaces", session.ErrInvalid, maxPage)
	}
	scope := scopeReady
	if caller := identity.From(ctx); caller.Member() {
		scope = scopeOf(caller.Owner())
	}
	records, err := m.table.Newest(scope, q.AfterCreated, q.AfterID, cmp.Or(q.Limit, defaultPage))
	var page []session.Workspace
	for _, r := range records {
		page = append(page, r.Value.public())
	}
	return page, err
}

// Unpushed reports whether a workspace's last checkpoint has files or commits from after its
// setup and its last push. It works on any node.
func (m *Manager) Unpushed(_ context.Context, id string) (bool, error) {
	if _, err := m.readReady(id); err != nil {
		return false, err
	}
	last, err := m.lastState(id)
	return last.Unpushed, err
}

// Borrowed returns the folders outside a checkout that its git must be able to read.
func (m *Manager) Borrowed(id string) []string {
	if origin := m.origin(id); origin.URL != "" {
		return []string{m.mirrors.Objects(origin)}
	}
	return nil
}

// Origin returns the path of a workspace's repository, or "" if that is not on this machine.
func (m *Manager) Origin(id string) string { return m.origin(id).Path() }

func (m *Manager) origin(id string) (origin mirror.Repository) {
	m.mu.Lock()
	if w := m.slots[id]; w != nil {
		origin = w.stored.Origin
	}
	m.mu.Unlock()
	if origin.URL == "" {
		s, _ := m.read(id) // Without its record, a workspace is granted nothing.
		origin = s.Origin
	}
	return origin
}
