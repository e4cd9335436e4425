package vcs

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/troupe/troupe/actors/session"
)

// maxRevision bounds the name of a base.
const maxRevision = 1024

// Base returns the name and the full ref of the default branch, or empty strings
// if it is unknown or has no commit.
func Base(ctx context.Context, l Checkout) (name, ref string, err error) {
	ctx, cancel := withDeadline(ctx)
	defer cancel()
	g, err := Open(ctx, l)
	if err != nil {
		return "", "", err
	}
	return g.defaultBranch(ctx)
}

// Branches returns at most limit local and remote branches whose names hold
// search in any case, the latest first.
func Branches(ctx context.Context, l Checkout, search string, limit int) ([]string, error) {
	ctx, cancel := withDeadline(ctx)
	defer cancel()
	g, err := Open(ctx, l)
	if err != nil {
		return nil, err
	}
	out, err := g.Run(ctx, "for-each-ref", "--sort=-committerdate",
		"--format=%(if)%(symref)%(then)%(else)%(refname:short)%(end)", "refs/heads", "refs/remotes")
	names := []string{}
	search = strings.ToLower(search)
	for _, name := range split(out, '\n') {
		if len(names) < limit && strings.Contains(strings.ToLower(name), search) {
			names = append(names, name)
		}
	}
	return names, err
}

func (g Git) defaultBranch(ctx context.Context) (name, ref string, err error) {
	_, name = g.Branches()
	if name == "" {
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
func (g Git) commit(ctx context.Context, revision string) (string, error) {
	// Git would read a leading "-" as an option, and a leading "^" as a negation.
	hasPrefix := strings.HasPrefix(revision, "-") || strings.HasPrefix(revision, "^")
	if hasPrefix || len(revision) > maxRevision || strings.Contains(revision, "\x00") {
		return "", nil
	}
	id, err := g.Run(ctx, "rev-parse", "--verify", "--quiet", revision+"^{commit}")
	if errors.Is(err, ErrNotFound) {
		return "", nil
	}
	return strings.TrimSpace(id), err
}

// mergeBase returns the commit at which head diverged from base. An empty base means
// the default branch. If there is none, it returns head.
func (g Git) mergeBase(ctx context.Context, base, head string) (id string, err error) {
	if base == "" {
		_, base, err = g.defaultBranch(ctx)
		if err != nil || base == "" {
			return head, err
		}
	}
	if id, err = g.commit(ctx, base); err != nil {
		return "", err
	}
	if id == "" {
		return "", fmt.Errorf("%w: the base %.100q names no commit", session.ErrInvalid, base)
	}
	id, err = g.Run(ctx, "merge-base", id, head)
	if errors.Is(err, ErrNotFound) {
		return "", fmt.Errorf("%w: the base %.100q shares no history with HEAD", session.ErrInvalid, base)
	}
	return strings.TrimSpace(id), err
}
