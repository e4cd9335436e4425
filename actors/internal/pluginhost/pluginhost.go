// Package pluginhost is the host as its plugins reach it. A plugin's prompt takes the same
// way as a client's, and each plugin has a storage of its own.
package pluginhost

import (
	"context"
	"errors"
	"iter"
	"sync"

	"github.com/troupe/troupe/actors/internal/agent/hooks"
	"github.com/troupe/troupe/actors/internal/feed"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/plugin"
)

// Sessions are the host's own methods that plugins may call.
type Sessions interface {
	Info(ctx context.Context, id string) (session.Info, error)
	Prompt(ctx context.Context, id string, p session.Prompt) (session.Item, error)
}

// Host is the Host of package plugins.
type Host struct {
	Sessions Sessions
	Hub      *feed.Hub
	Store    *store.Store
	Closing  <-chan struct{}

	storage sync.Map // by plugin id
}

// Session describes a session.
func (p *Host) Session(ctx context.Context, id string) (session.Info, error) {
	return p.Sessions.Info(ctx, id)
}

// Prompt gives a session input.
func (p *Host) Prompt(ctx context.Context, in plugin.Input) (session.Item, error) {
	input := hooks.InputOf(in.Prompt)
	prompt := session.Prompt{
		ID:        in.ID,
		Text:      input.Text,
		Files:     input.Files,
		Agents:    input.Agents,
		Skills:    input.Skills,
		Metadata:  in.Metadata,
		Delivery:  in.Delivery,
		AdmitOnly: in.AdmitOnly,
	}
	if in.Synthetic {
		prompt.Kind = session.SyntheticItem
	}
	return p.Sessions.Prompt(ctx, in.SessionID, prompt)
}

// Events follows all sessions, with their blobs read.
func (p *Host) Events(ctx context.Context) iter.Seq2[session.Event, error] {
	s := p.Hub.Subscribe(p.Closing, feed.AllSessions, nil)
	context.AfterFunc(ctx, s.Close)
	return func(yield func(session.Event, error) bool) {
		for {
			e, err := s.Next(ctx)
			if err == nil {
				e, err = p.Store.LoadEvent(e)
			}
			if errors.Is(err, session.ErrNotFound) {
				err = nil // The session has gone with its blobs, and a later event says so.
			}
			if ctx.Err() != nil {
				return
			}
			more := yield(e, err)
			if !more || err != nil {
				return
			}
		}
	}
}

// Storage returns the values of the plugin id.
func (p *Host) Storage(id string) plugin.Storage {
	values, _ := p.storage.LoadOrStore(id, p.Store.Values(id))
	return values.(plugin.Storage)
}
