package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/backoff"
	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/workspace"
)

// maxOpenAttempts is how often a workspace is opened before its work fails.
const maxOpenAttempts = 6

var openRetries = backoff.Policy{Min: unavailableRetryDelay, Max: 5 * time.Second}

// open makes sure that a managed workspace is on this node's disk, and stays there while the
// session has work. It only checks a plain directory, and so does a second call: all work begins
// here, and none goes on where its user may no longer be.
func (r *runner) open(ctx context.Context) error {
	if r.checkout != nil || !r.Place.Managed() {
		return r.checkPlace(ctx)
	}
	checkout, err := r.openPatiently(ctx)
	if err != nil {
		return err
	}
	if err := r.Shared.keep(checkout, checkoutNotice(r.State, checkout)); err != nil {
		return err
	}
	r.checkout = checkout
	return nil
}

// checkPlace waits while the directory hangs.
func (r *runner) checkPlace(ctx context.Context) error {
	for {
		err := r.Place.Check()
		if !errors.Is(err, workspace.ErrHung) {
			return err
		}
		if err := r.Workspace.Await(ctx); err != nil {
			return err
		}
	}
}

func (r *runner) openPatiently(ctx context.Context) (*directory.Checkout, error) {
	for attempt := 1; ; attempt++ {
		checkout, err := r.Place.Open(ctx)
		mayPass := errors.Is(err, session.ErrUnavailable) && !errors.Is(err, port.ErrMoved)
		if !mayPass || attempt == maxOpenAttempts {
			return checkout, err
		}
		waited := openRetries.Sleep(ctx, attempt)
		if !waited {
			return nil, ctx.Err()
		}
	}
}

// checkoutNotice says how a checkout differs from what the session's model takes it for. It
// returns nil if it does not.
func checkoutNotice(state *lifecycle.State, c *directory.Checkout) *lifecycle.Notice {
	info := &state.Info
	n := &lifecycle.Notice{Cause: session.CauseCheckout}
	var lines []string
	// A fork has its origin's memories, which are older than the fork.
	rebuilt := c.Rebuilds > 0 && (c.Rebuilt >= info.Created || info.Fork != nil)
	copied := info.Fork != nil && info.Fork.Root != "" && c.CopyOf != ""
	switch {
	case rebuilt:
		n.Description = "The workspace was restored from its checkpoint."
		lines = append(lines, "The workspace was restored from its latest checkpoint. "+whatIsLeft(c.Setup))
	case copied:
		n.Description = "This fork has its own copy of the files."
		lines = append(lines, "This session is a fork, with a copy of the workspace as it was at this point. "+whatIsLeft(c.Setup))
	}
	if len(earlierRoots(state, c)) > 0 {
		lines = append(lines, fmt.Sprintf("The workspace's root is now %q. Use that in place of any earlier path.", c.Root))
	}
	if s := c.Setup; s != nil && s.Failure != "" {
		lines = append(lines, fmt.Sprintf("The setup command %q has failed: %s\n%s", s.Command, s.Failure, s.Output))
	}
	lines = append(lines, c.Warnings...)
	if len(lines) == 0 {
		return nil
	}
	n.Text = strings.Join(lines, "\n")
	if n.Description == "" {
		n.Description = lines[0]
	}
	// The root is also what later tells which paths the model may still use.
	n.Subjects = []string{fmt.Sprint(c.ID, ":", c.Rebuilds), c.Root}
	return n
}

// whatIsLeft says what a checkout that was made from a checkpoint has.
func whatIsLeft(setup *session.WorkspaceSetup) string {
	const kept = "Its files, index and commits are as the last finished call left them. "
	const rest = " What was outside the workspace, such as temporary files and running processes, may be gone too."
	switch {
	case setup == nil:
		return kept + "Files that git ignores, such as dependencies and build output, are gone, and there is no setup " +
			"command to rebuild them." + rest
	case setup.Failure != "":
		return kept + "Files that git ignores are gone, and the setup command could not rebuild them." + rest
	}
	return kept + fmt.Sprintf("Files that git ignores were not kept. They were rebuilt by the setup command %q, "+
		"and those that it does not make are gone.", setup.Command) + rest
}
