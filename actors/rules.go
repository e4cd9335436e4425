package actors

import (
	"context"
	"fmt"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/tool/permission"
)

// layersOf returns the rules of a session under agent, and then those of each of its
// ancestors, so that no agent gains a right by delegating. The directory's policies come last.
//
// The ancestors are asked each time. A copy made when the child began would miss a
// denial that is added later, to a parent's session or to its agent's config.
func (h *Host) layersOf(ctx context.Context, offered *profile.Profile, agent *profile.Agent, info *session.Info) (permission.Layers, error) {
	layers := permission.Layers{rulesOf(agent, info)}
	for id := info.Parent; id != ""; {
		parent, err := h.Info(ctx, id)
		if err == nil {
			_, agent, err = h.agent(parent.Directory, parent.Agent)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read the permission rules of the parent session %s: %w", id, err)
		}
		layers, id = append(layers, rulesOf(agent, &parent)), parent.Parent
	}
	return append(layers, offered.ToolPolicies...), nil
}

// awaitLayers is layersOf, but waits for an ancestor that is out of reach for now,
// as when it moves to another node.
func (h *Host) awaitLayers(ctx context.Context, offered *profile.Profile, agent *profile.Agent, info *session.Info) (permission.Layers, error) {
	for {
		layers, err := h.layersOf(ctx, offered, agent, info)
		if !op.Temporary(err) || !h.sleep(ctx, appendRetryDelay) {
			return layers, err
		}
	}
}
