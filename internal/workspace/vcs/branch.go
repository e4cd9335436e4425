package vcs

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace"
)

// maxRevision bounds the name of a base.
const maxRevision = 1024

// Base returns the name and the full ref of the default branch, or empty strings
// if it is unknown or has no commit.
func Base(ctx context.Context, l workspace.Location) (name, ref string, err error) {
	ctx, cancel := withDeadline(ctx)
	defer cancel()
	g, err := open(ctx, l)
	if err != nil {
		return "", "", err
	}
	return g.trunk(ctx)
}

// Branches returns at most limit local and remote branches whose names hold
// search in any case, the latest first.
func Branches(ctx context.Context, l workspace.Location, search string, limit int) ([]string, error) {
	ctx, cancel := withDeadline(ctx)
	defer cancel()
	g, err := open(ctx, l)
	if err != nil {
		return nil, err
	}
	out, err := g.run(ctx, "for-each-ref", "--sort=-committerdate",
		"--format=%(if)%(symref)%(then)%(else)%(refname:short)%(end)", "refs/heads", "refs/remotes")
	names, search := []string{}, strings.ToLower(search)
	for _, name := range split(out, '\n') {
		if len(names) < limit && strings.Contains(strings.ToLower(name), search) {
			names = append(names, name)
		}
	}
	return names, err
}

func (g git) trunk(ctx context.Context) (name, ref string, err error) {
	if _, name = g.Branches(); name == "" {
		return "", "", nil
	}
	for _, ref := range []string{"refs/remotes/origin/" + name, "refs/heads/" + name} {
		if id, err := g.commit(ctx, ref); id != "" || err != nil {
			return name, ref, err
		}
	}
	return "", "", nil
}

// commit returns the id of the commit that a revision names, or "" if none.
func (g git) commit(ctx context.Context, revision string) (string, error) {
	if len(revision) > maxRevision || strings.IndexAny(revision, "-^") == 0 || strings.Contains(revision, "\x00") {
		return "", nil
	}
	id, err := g.run(ctx, "rev-parse", "--verify", "--quiet", revision+"^{commit}")
	if errors.Is(err, errNone) {
		return "", nil
	}
	return strings.TrimSpace(id), err
}

// fork returns the commit at which head left base, or the default branch if base
// is empty. With neither, that is head itself.
func (g git) fork(ctx context.Context, base, head string) (id string, err error) {
	if base == "" {
		if _, base, err = g.trunk(ctx); base == "" || err != nil {
			return head, err
		}
	}
	if id, err = g.commit(ctx, base); err != nil {
		return "", err
	}
	if id == "" {
		return "", fmt.Errorf("%w: the base %.100q names no commit", session.ErrInvalid, base)
	}
	if id, err = g.run(ctx, "merge-base", id, head); errors.Is(err, errNone) {
		return "", fmt.Errorf("%w: the base %.100q shares no history with HEAD", session.ErrInvalid, base)
	}
	return strings.TrimSpace(id), err
}
