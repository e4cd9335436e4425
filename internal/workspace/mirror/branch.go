package mirror

import (
	"context"
	"fmt"

	"github.com/troupe/troupe/actors/session"
)

// Branches remembers which branches of a repository the host has made for its user.
type Branches interface {
	// First returns the commit with which a branch was made, or "".
	First(branch string) (string, error)
	// Claim notes that a branch is about to be made with a commit.
	Claim(ctx context.Context, branch, commit string) error
}

// claim refuses a branch that is not the member's. An origin cannot tell a push with the host's
// credentials from any other, so it cannot do that itself.
func (out outgoing) claim(ctx context.Context, o *origin, branch string) (isNew bool, err error) {
	const advice = "push to a new branch, or with a git credential of your own"
	l, err := o.list(ctx, "HEAD", heads+"*", tags+branch, "refs/"+branch)
	if err != nil {
		return false, err
	}
	tip := l.ids[heads+branch]
	if tip == "" {
		// Whoever asks for that ref by its short name would get the member's branch.
		if other := l.find(branch); other != "" {
			return false, fmt.Errorf("%w: %s already means %s; push to a branch with another name", session.ErrForbidden, branch, other)
		}
		return true, out.checkout.Branches.Claim(ctx, branch, out.commit)
	}
	first, err := out.checkout.Branches.First(branch)
	switch {
	case err != nil:
		return false, err
	case first == out.commit && tip == first:
		return false, nil // The push that has made it is repeated.
	case l.find("HEAD") == heads+branch:
		return false, fmt.Errorf("%w: with the host's access a member cannot push to the default branch, %s; %s",
			session.ErrForbidden, branch, advice)
	}
	// A claim counts only while the branch has its commit: its push may have lost a race, or the branch been made anew.
	if first != "" {
		if err := o.fetch(ctx, out.gitDir, tip); err != nil {
			return false, err
		}
		if _, err := out.git(ctx, "merge-base", "--is-ancestor", first, tip); !refused(err) {
			return false, err
		}
	}
	return false, fmt.Errorf("%w: the branch %s is somebody else's, and with the host's access a member cannot push to it; %s",
		session.ErrForbidden, branch, advice)
}
