package httpapi

import (
	"context"
	"errors"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/workspace"
)

// mayUseLocation returns why the caller, who is a member, may not use the directory that a request names.
func (s *Server) mayUseLocation(ctx context.Context, dir string) error {
	if dir == "" {
		return nil // Their default is theirs.
	}
	if dir == profile.Nowhere && s.offer.Default(ctx) == "" {
		s.announceNowhere(ctx)
		return directory.ErrNowhere
	}
	err := s.placeAt(ctx, dir).Check()
	if errors.Is(err, session.ErrUnknownWorkspace) {
		return s.markForeign(workspace.ManagedID(dir), nameLocation(dir, err))
	}
	return err
}

// announceNowhere tells a member that they have no place. OpenCode's terminal UI shows no
// refusal of its location. It only keeps asking, and meanwhile ignores the user's prompts.
func (s *Server) announceNowhere(ctx context.Context) {
	at := identity.Scope{User: identity.From(ctx).Owner(), Directory: profile.Nowhere}
	toast := protocol.ToastData{Message: directory.ErrNowhere.Error(), Variant: "error", Duration: time.Hour.Milliseconds()}
	s.publishLiveEvents([]liveEvent{newLiveEvent(at, protocol.EventToast, toast)})
}

// mayUseWorkspace returns why the caller, who is a member, may not use a managed workspace.
func (s *Server) mayUseWorkspace(ctx context.Context, id string) error {
	err := s.host.Workspaces.CheckOwner(ctx, id)
	if errors.Is(err, session.ErrUnknownWorkspace) {
		return s.markForeign(id, err)
	}
	return err
}

// markForeign tells the audit stream whether a workspace that is absent for the caller does exist.
func (s *Server) markForeign(id string, absent error) error {
	if _, err := s.host.Workspaces.Directory(id); err == nil {
		return foreignError{absent}
	}
	return absent
}
