package actors

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/plugins"
)

const (
	primaryMode  = "primary"
	subagentMode = "subagent"
)

// scene is what a runner knows of its session: the state that started it.
type scene struct {
	host  *Host
	owner store.Owner
	state *lifecycle.State
}

func (c *coordinator) scene() scene { return scene{c.host, c.owner, c.state} }

// agent returns what a directory offers, and one of its agents or the default one.
func (h *Host) agent(directory, id string) (*profile.Profile, *profile.Agent, error) {
	catalog, agent, err := h.catalog(directory, id)
	return catalog.Profile, agent, err
}

// catalog is agent with all that the plugins add. It does not wait for them.
func (h *Host) catalog(directory, id string) (plugins.Catalog, *profile.Agent, error) {
	catalog, err := h.offer.Plugins.Catalog(directory)
	if err != nil {
		return catalog, nil, &session.Failure{Type: session.FailureWorkspace, Message: err.Error()}
	}
	offered := catalog.Profile
	id = cmp.Or(id, offered.DefaultAgent)
	if err := offered.CheckAgent(id); err != nil {
		return catalog, nil, failing(session.FailureConfig, err)
	}
	agent := offered.Agent(id)
	if agent == nil {
		return catalog, nil, &session.Failure{Type: session.FailureNoAgent, Message: fmt.Sprintf("unknown agent %.100q in %s", id, directory)}
	}
	return catalog, agent, nil
}

// endpoint resolves the model of one of agent's requests, unless a file forbids it.
// Every request's endpoint comes from here.
func (s scene) endpoint(offered *profile.Profile, agent *profile.Agent, ref session.ModelRef) (*model.Endpoint, error) {
	picked := s.state.Info.Parent == "" && agent.ID != titleRequest && agent.ID != compactionRequest
	if err := offered.CheckModel(agent, ref, picked); err != nil {
		return nil, failing(session.FailureConfig, err)
	}
	endpoint, err := s.host.config.Endpoint(ref)
	return endpoint, failing(session.FailureNoModel, err)
}

// rulesOf returns an agent's rules, followed by a session's own.
func rulesOf(agent *profile.Agent, info *session.Info) []session.Rule {
	return append(slices.Clip(agent.Rules), info.Rules...)
}

// usableTokens is how large a context may grow and still leave room for a step's
// results and the model's reply. It is 0 if the model's limit is not known.
func (h *Host) usableTokens(e *model.Endpoint) int {
	window := cmp.Or(e.MaxInput, e.Context)
	buffer := cmp.Or(h.config.Compaction.Buffer, int(h.config.Compaction.BufferPercent*float64(window)/100), window/10)
	if e.MaxInput == 0 {
		buffer = max(buffer, min(e.MaxOutput, window/2))
	}
	return max(window-buffer, min(window, 1))
}
