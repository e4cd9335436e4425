package actors

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/plugin"
)

// pluginHost is the host as its plugins reach it.
type pluginHost struct {
	host    *Host
	storage sync.Map // by plugin id
}

func (h *Host) newPlugins(own []plugin.Plugin) *plugins.Manager {
	return plugins.NewManager(plugins.Options{
		Plugins: slices.Clone(own), Passive: h.passive, Host: &pluginHost{host: h},
		Profiles: h.offer.Profiles, Processes: h.processes, Tools: h.tools.tools, Logger: h.log,
		MaxProcesses: h.config.Limits.PluginProcesses,
	})
}

// plugins waits for those of the session's directory. It returns nil if there are none.
// All of a turn's work begins here, and so waits here while the directory hangs.
func (s scene) plugins(ctx context.Context) (*plugins.Location, error) {
	directory := s.state.Info.Directory
	if err := workspace.Await(ctx, directory); err != nil {
		return nil, err
	}
	at, err := s.host.offer.Plugins.At(ctx, directory)
	for errors.Is(err, workspace.ErrHung) && workspace.Await(ctx, directory) == nil {
		at, err = s.host.offer.Plugins.At(ctx, directory)
	}
	if err != nil && ctx.Err() == nil {
		err = failing(session.FailureWorkspace, err)
	}
	return at, err
}

func (p *pluginHost) Session(ctx context.Context, id string) (session.Info, error) {
	return p.host.Info(ctx, id)
}

func (p *pluginHost) Prompt(ctx context.Context, in plugin.Input) (session.Item, error) {
	said := inputOf(in.Prompt)
	prompt := Prompt{
		ID: in.ID, Text: said.Text, Files: said.Files, Agents: said.Agents, Skills: said.Skills,
		Metadata: in.Metadata, Delivery: in.Delivery, AdmitOnly: in.AdmitOnly,
	}
	if in.Synthetic {
		prompt.Kind = session.SyntheticItem
	}
	return p.host.Prompt(ctx, in.SessionID, prompt)
}

func (p *pluginHost) Events(ctx context.Context) iter.Seq2[session.Event, error] {
	s := p.host.streaming().Subscribe(everySession)
	context.AfterFunc(ctx, s.Close)
	return func(yield func(session.Event, error) bool) {
		for {
			e, err := s.Next(ctx)
			if err == nil {
				e, err = p.host.loadEvent(e)
			}
			if errors.Is(err, session.ErrNotFound) {
				err = nil // The session has gone with its blobs, and a later event says so.
			}
			if ctx.Err() != nil || !yield(e, err) || err != nil {
				return
			}
		}
	}
}

func (p *pluginHost) Storage(id string) plugin.Storage {
	values, _ := p.storage.LoadOrStore(id, p.host.store.Values(id))
	return values.(plugin.Storage)
}

// promptOf returns a copy of an input, as plugins see it.
func promptOf(in session.Input) plugin.Prompt {
	p := plugin.Prompt{Text: in.Text, Files: slices.Clone(in.Files), Skills: slices.Clone(in.Skills)}
	for _, a := range in.Agents {
		p.Agents = append(p.Agents, plugin.AgentMention{Name: a.ID, Mention: a.Mention})
	}
	return p
}

func inputOf(p plugin.Prompt) session.Input {
	in := session.Input{Text: p.Text, Files: p.Files, Skills: p.Skills}
	for _, a := range p.Agents {
		in.Agents = append(in.Agents, session.Reference{ID: a.Name, Mention: a.Mention})
	}
	return in
}

func (h *Host) beforeFork(ctx context.Context, info *session.Info) error {
	at, err := h.offer.Plugins.At(ctx, info.Directory)
	if err != nil {
		return err
	}
	return at.Run(ctx, "", &plugin.SessionFork{SessionID: info.ID})
}
