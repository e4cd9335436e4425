package httpapi

import (
	"cmp"
	"context"
	"errors"
	"net/url"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/workspace"
)

// atLocation is the input of the routes that are about a directory.
type atLocation struct {
	Directory string `query:"location[directory]" doc:"An absolute path. The default is the server's directory, or for a member their own."`
	Header    string `header:"x-opencode-directory" doc:"The same, URL-encoded. The query wins."`
}

// named returns the directory that the request names, or "".
func (in atLocation) named() string {
	if decoded, err := url.PathUnescape(in.Header); err == nil {
		in.Header = decoded // Otherwise it was not encoded, and its % is part of the name.
	}
	return cmp.Or(in.Directory, in.Header)
}

// orDefault returns dir, or else the caller's default. That is empty for a member who has nowhere to work.
func (s *Server) orDefault(ctx context.Context, dir string) string {
	switch {
	case dir != "":
		return dir
	case identity.From(ctx).Member():
		return s.offer.Default(ctx)
	}
	return s.options.Directory
}

// placeAt returns what a directory offers the caller.
func (s *Server) placeAt(ctx context.Context, dir string) directory.Place {
	return s.offer.Enter(ctx, dir)
}

// resolve returns a request's location, for a route that reads none of its files. A managed
// workspace may be off the disk, or on another node.
func (s *Server) resolve(ctx context.Context, in atLocation) (workspace.Location, error) {
	location, _, err := s.locate(ctx, in)
	return location, err
}

// locate is resolve, and also returns the place.
func (s *Server) locate(ctx context.Context, in atLocation) (workspace.Location, directory.Place, error) {
	dir := s.orDefault(ctx, in.named())
	location, err := s.placeAt(ctx, dir).Locate(ctx)
	if err == nil && dir != "" {
		dir = location.Directory
	}
	return location, s.placeAt(ctx, dir), nameLocation(dir, err)
}

// A site is a location whose files are on this node until it is released.
type site struct {
	// Location has this node's paths, and shown has those that clients know.
	workspace.Location
	shown    workspace.Location
	place    directory.Place
	checkout *directory.Checkout
}

func (at site) release() { at.checkout.Release() }

// open is resolve for a route that reads files. It brings a managed workspace back to the disk.
func (s *Server) open(ctx context.Context, in atLocation) (at site, err error) {
	at.shown, at.place, err = s.locate(ctx, in)
	at.Location = at.shown
	if err != nil || !at.place.Managed() {
		return at, err
	}
	ctx, cancel := s.whileOpen(ctx)
	defer cancel()
	at.checkout, err = at.place.Open(ctx)
	if err == nil {
		at.Location, err = at.place.Resolve()
	}
	if err != nil {
		at.release()
	}
	return at, nameLocation(at.shown.Directory, err)
}

// nameLocation turns the error for a missing directory into one that names it.
func nameLocation(dir string, err error) error {
	if errors.Is(err, session.ErrNoDirectory) || errors.Is(err, session.ErrUnknownWorkspace) {
		e := notFound(protocol.TagLocationNotFound, "Location", dir)
		e.Location.Directory = dir
		return e
	}
	return err
}

func (s *Server) location(ctx context.Context, in atLocation) (protocol.LocationInfo, error) {
	l, err := s.resolve(ctx, in)
	if err == nil {
		// The worktree routes name a project by its id alone.
		s.locatedProjects.add(identity.From(ctx).Owner(), l.Canonical())
	}
	return protocol.LocationInfo{
		Directory: l.Directory,
		Project:   protocol.Project{ID: l.Project, Directory: l.Root, Canonical: l.Canonical()},
	}, err
}
