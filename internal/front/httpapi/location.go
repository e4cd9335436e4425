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
	Directory string `query:"location[directory]" doc:"An absolute path. The default is the server's directory."`
	Header    string `header:"x-opencode-directory" doc:"The same, URL-encoded. The query wins."`
}

func (s *Server) directoryOf(in atLocation) string {
	if decoded, err := url.PathUnescape(in.Header); err == nil {
		in.Header = decoded // Otherwise it was not encoded, and its % is part of the name.
	}
	return cmp.Or(in.Directory, in.Header, s.options.Directory)
}

// placeAt returns what a directory offers the caller.
func (s *Server) placeAt(ctx context.Context, dir string) directory.Place {
	return s.offer.At(identity.From(ctx).Owner(), dir)
}

// resolve returns a request's location, for a route that reads none of its files. A managed
// workspace may be off the disk, or on another node.
func (s *Server) resolve(ctx context.Context, in atLocation) (workspace.Location, error) {
	dir := s.directoryOf(in)
	location, err := s.placeAt(ctx, dir).Locate(ctx)
	return location, nameLocation(dir, err)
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
	at.shown, err = s.resolve(ctx, in)
	at.Location = at.shown
	at.place = s.placeAt(ctx, at.shown.Directory)
	if err != nil || !at.place.Managed() {
		return at, err
	}
	ctx, cancel := s.whileOpen(ctx)
	defer cancel()
	at.checkout, err = at.place.Open(ctx)
	if err == nil {
		at.Location, err = workspace.Resolve(at.place.Directory())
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
		s.locatedProjects.add(l.Canonical()) // The worktree routes name a project by its id alone.
	}
	return protocol.LocationInfo{
		Directory: l.Directory,
		Project:   protocol.Project{ID: l.Project, Directory: l.Root, Canonical: l.Canonical()},
	}, err
}
