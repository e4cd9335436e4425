// Package pluginhost is the host as its plugins reach it. A plugin's prompt takes the same
// way as a client's, and each plugin has a storage of its own for each user.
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
	"github.com/troupe/troupe/internal/identity/users"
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
	Users    *users.Registry
	Closing  <-chan struct{}

	storage sync.Map // of *storage, by storageKey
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

// Events follows a user's sessions, with their blobs read.
func (p *Host) Events(ctx context.Context, user string) iter.Seq2[session.Event, error] {
	s := p.Hub.SubscribeToUser(p.Closing, user)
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

// Rights returns what a user may do now.
func (p *Host) Rights(user string) (users.Rights, error) { return p.Users.Rights(user) }
