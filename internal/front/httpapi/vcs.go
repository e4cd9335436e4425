package httpapi

import (
	"cmp"
	"context"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/vcs"
)

const defaultBranches = 50

func vcsRoutes() []route {
	return []route{
		jsonRoute(locationUser, "GET /api/vcs/status", "vcs.status", "List a location's uncommitted changes", (*Server).vcsStatus),
		jsonRoute(locationUser, "GET /api/vcs/diff", "vcs.diff", "Get the patches of a location's changes", (*Server).vcsDiff),
		jsonRoute(locationUser, "GET /api/vcs/base", "vcs.base", "Get the default branch, as the base of a review", (*Server).vcsBase),
		jsonRoute(locationUser, "GET /api/vcs/branch", "vcs.branch.list", "List local and remote branches", (*Server).vcsBranches),
	}
}

func (s *Server) vcsStatus(
	ctx context.Context, in atLocation,
) (reply protocol.Located[[]protocol.FileStatus], err error) {
	at, err := s.open(ctx, in)
	if err != nil {
		return reply, err
	}
	defer at.release()
	diffs, err := diffOf(ctx, at, vcs.Query{})
	return located(at.shown, each(diffs, func(d session.FileDiff) protocol.FileStatus {
		return protocol.FileStatus{File: d.File, Additions: d.Additions, Deletions: d.Deletions, Status: d.Status}
	})), err
}

// inCheckout runs a call of package vcs at a site.
func inCheckout[T any](ctx context.Context, at site, call func(vcs.Checkout) (T, error)) (T, error) {
	return workspace.ReadOrFail(ctx, at.Directory, func() (none T, _ error) {
		checkout, err := at.place.Checkout(at.Location)
		if err != nil {
			return none, err
		}
		return call(checkout)
	})
}

func diffOf(ctx context.Context, at site, q vcs.Query) ([]session.FileDiff, error) {
	return inCheckout(ctx, at, func(c vcs.Checkout) ([]session.FileDiff, error) { return vcs.Diff(ctx, c, q) })
}

type vcsDiffQuery struct {
	atLocation
	Mode    string  `query:"mode" enum:"working,branch,committed"`
	Base    string  `query:"base" doc:"The default is the default branch"`
	Context *uint64 `query:"context" doc:"Lines around each change. The default is the whole file"`
}

func (s *Server) vcsDiff(ctx context.Context, in vcsDiffQuery) (reply protocol.Located[[]session.FileDiff], err error) {
	at, err := s.open(ctx, in.atLocation)
	if err != nil {
		return reply, err
	}
	defer at.release()
	q := vcs.Query{Base: in.Base, ToHead: in.Mode == "committed", Context: vcs.WholeFile}
	q.FromBase = q.ToHead || in.Mode == "branch"
	if in.Context != nil {
		q.Context = int(min(*in.Context, vcs.WholeFile))
	}
	diffs, err := diffOf(ctx, at, q)
	for i := range diffs {
		diffs[i].Patch = s.host.Vault.Secrets(at.place.User()).Redact(diffs[i].Patch)
	}
	return located(at.shown, diffs), err
}

func (s *Server) vcsBase(ctx context.Context, in atLocation) (reply protocol.Located[*protocol.Base], err error) {
	at, err := s.open(ctx, in)
	if err != nil {
		return reply, err
	}
	defer at.release()
	base, err := inCheckout(ctx, at, func(c vcs.Checkout) (*protocol.Base, error) {
		name, ref, err := vcs.Base(ctx, c)
		if ref == "" {
			return nil, err
		}
		return &protocol.Base{Name: name, Ref: ref, Source: "default"}, err
	})
	return located(at.shown, base), err
}

type branchQuery struct {
	atLocation
	Search string `query:"search"`
	Limit  uint64 `query:"limit" min:"1" max:"1000"`
}

func (s *Server) vcsBranches(ctx context.Context, in branchQuery) (reply protocol.Located[[]string], err error) {
	at, err := s.open(ctx, in.atLocation)
	if err != nil {
		return reply, err
	}
	defer at.release()
	names, err := inCheckout(ctx, at, func(c vcs.Checkout) ([]string, error) {
		return vcs.Branches(ctx, c, in.Search, int(cmp.Or(in.Limit, defaultBranches)))
	})
	return located(at.shown, names), err
}
