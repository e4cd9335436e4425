package actors

import (
	"context"
	"errors"
	"iter"
	"sync"

	"github.com/troupe/troupe/actors/internal/agent/hooks"
	"github.com/troupe/troupe/actors/internal/feed"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/plugin"
)

// pluginHost is the host as its plugins reach it.
type pluginHost struct {
	host    *Host
	storage sync.Map // by plugin id
}

func (p *pluginHost) Session(ctx context.Context, id string) (session.Info, error) {
	return p.host.Info(ctx, id)
}

func (p *pluginHost) Prompt(ctx context.Context, in plugin.Input) (session.Item, error) {
	input := hooks.InputOf(in.Prompt)
	prompt := Prompt{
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
	return p.host.Prompt(ctx, in.SessionID, prompt)
}

func (p *pluginHost) Events(ctx context.Context) iter.Seq2[session.Event, error] {
	s := streams{p.host}.Subscribe(feed.AllSessions)
	context.AfterFunc(ctx, s.Close)
	return func(yield func(session.Event, error) bool) {
		for {
			e, err := s.Next(ctx)
			if err == nil {
				e, err = p.host.store.LoadEvent(e)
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

func (p *pluginHost) Storage(id string) plugin.Storage {
	values, _ := p.storage.LoadOrStore(id, p.host.store.Values(id))
	return values.(plugin.Storage)
}
