package actors

import (
	"context"
	"errors"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/internal/undo"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/persistence"
)

// workOf returns what the steps from the sequence number from, until done, have done
// to the session's workspace, together with their subagents.
func (h *Host) workOf(
	ctx context.Context, state *lifecycle.State, from uint64, done func(session.Message) bool,
) (root string, _ *undo.Work, _ error) {
	at, err := workspace.Resolve(state.Info.Directory)
	if err != nil {
		return "", nil, err
	}
	walk := stepWalk{host: h}
	if err := walk.session(ctx, state, from, done); err != nil {
		return "", nil, err
	}
	checkout := undo.Checkout{Snapshots: h.snapshots, Root: at.Root}
	work, err := checkout.Work(ctx, walk.steps, h.neighbours(ctx, at.Project))
	if err != nil {
		return "", nil, err
	}
	for _, child := range walk.lost {
		work.Leave("changes by the subagent "+child, "it was deleted, or worked for the origin of this fork")
	}
	return at.Root, work, nil
}

// stepWalk gathers the steps of a session and of its subagents.
type stepWalk struct {
	host  *Host
	steps []undo.Step
	lost  []string // the subagents that are not, or no longer, their caller's children
}

// session recurses into children. A child is deeper than its parent, which bounds that.
func (w *stepWalk) session(ctx context.Context, state *lifecycle.State, from uint64, done func(session.Message) bool) error {
	var delegations []session.Part
	err := w.host.store.Transcript(state, from, func(m session.Message) bool {
		if done(m) {
			return false
		}
		w.steps = append(w.steps, undo.NewStep(state.Info, m))
		for _, p := range m.Parts {
			if p.ChildPrompt != "" {
				delegations = append(delegations, p)
			}
		}
		return true
	})
	if err != nil {
		return err
	}
	for _, call := range delegations {
		if err := w.delegation(ctx, state.Info, call); err != nil {
			return err
		}
	}
	return nil
}

func (w *stepWalk) delegation(ctx context.Context, parent session.Info, call session.Part) error {
	v, err := w.host.view(ctx, call.Child)
	deleted := errors.Is(err, session.ErrNotFound)
	if err != nil && !deleted {
		return err
	}
	if deleted || v.State.Info.Parent != parent.ID || v.State.Info.Depth <= parent.Depth {
		w.lost = append(w.lost, call.Child)
		return nil
	}
	prompt, err := w.host.store.MessageSeq(call.Child, call.ChildPrompt)
	if prompt == nil {
		return err
	}
	return w.session(ctx, v.State, *prompt+1, func(m session.Message) bool { return m.Kind == session.UserMessage })
}

func (h *Host) neighbours(ctx context.Context, project string) undo.Neighbours {
	return func(visit func(session.Info, session.Event)) error {
		var sessions []session.Info
		err := h.store.List(persistence.ListQuery{Scope: store.InProject(project)}, func(info session.Info) bool {
			sessions = append(sessions, info)
			return ctx.Err() == nil
		})
		if err != nil {
			return err
		}
		for _, info := range sessions {
			err := h.store.Replay(info.ID, 0, func(e session.Event) bool {
				visit(info, e)
				return ctx.Err() == nil
			})
			if err != nil && !errors.Is(err, session.ErrNotFound) {
				return err
			}
		}
		return ctx.Err()
	}
}
