package actors

import (
	"slices"

	"github.com/troupe/troupe/actors/internal/agent"
	"github.com/troupe/troupe/actors/internal/agent/toolbox"
	"github.com/troupe/troupe/actors/internal/feed"
	"github.com/troupe/troupe/actors/internal/overlap"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/internal/tool/mcp"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/plugin"
)

// wireAgent builds what runners work with.
func (h *Host) wireAgent(tools toolbox.Set, executor exec.Executor) {
	h.models = agent.NewHostModels(h.config, h.clock, h.store.OpenBlob)
	overlaps := &overlap.Watcher{
		Tracker: &h.overlaps,
		Journal: h.store,
		Listen: func(observe func([]session.Event)) (stop func()) {
			return h.hub.Listen(feed.AllSessions, feed.Listener{
				Events: func(events []session.Event, _ bool) { observe(events) },
			})
		},
	}
	// Every session gets the host's own files, processes and keys, whoever has asked.
	resolve := func(info *session.Info, _ identity.Caller) agent.Ports {
		return agent.Ports{
			Workspace:  workspace.Handle{Directory: info.Directory, Snapshots: h.snapshots},
			Place:      h.offer.At(info.Directory),
			Overlaps:   overlaps,
			Executor:   executor,
			Models:     h.models,
			Transcript: h.store,
			Approvals:  h.approvals,
			Sessions:   h.sessions,
		}
	}
	h.agent = agent.New(agent.Options{
		Resolve:        resolve,
		Config:         h.config,
		Policy:         h.policy,
		DataDir:        h.dataDir,
		Tools:          tools,
		Secrets:        h.secrets,
		InFlight:       h.bytesInFlight,
		PublishSummary: h.publisher.Summary,
		Leaving:        h.leaving,
		Observers:      h.services.Observers,
		Clock:          h.clock,
		Log:            h.log,
	})
}

// newTools returns the built-in tools and the program's own.
func (h *Host) newTools(own []Tool) (toolbox.Set, error) {
	converted, err := convertTools(own)
	if err != nil {
		return toolbox.Set{}, err
	}
	// The offer is made later, since it starts processes that a refused tool would leave behind.
	findSkill := func(path, id string) (*profile.Skill, bool) { return h.offer.FindSkill(path, id) }
	return toolbox.New(findSkill, converted)
}

// wireOffer builds what each directory offers.
func (h *Host) wireOffer(tools toolbox.Set, own []plugin.Plugin) {
	h.offer = directory.New(h.config, mcp.Options{Processes: h.processes, Grace: h.config.Lifecycle.Grace, Logger: h.log})
	h.offer.Plugins = plugins.NewManager(plugins.Options{
		Plugins:      slices.Clone(own),
		Passive:      h.passive,
		Host:         &pluginHost{host: h},
		Profiles:     h.offer.Profiles,
		Processes:    h.processes,
		MaxProcesses: h.config.Limits.PluginProcesses,
		Tools:        tools.Tools,
		Logger:       h.log,
	})
	h.offer.Listen(func(change directory.Change) {
		if change.Server == "" { // A new catalogue of models may name more key variables.
			h.secrets.Add(h.config.Secrets())
		}
	})
}
