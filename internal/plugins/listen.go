package plugins

import (
	"encoding/json"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/plugin"
)

// The notifications that [Manager.Listen] delivers.
type (
	// Updated says that agents and commands may have changed, and with Plugins
	// that the list of plugins has.
	Updated struct{ Plugins bool }
	// Warning is for the user to see.
	Warning struct{ Plugin, Message string }
	// Emitted is an event of an RPC.
	Emitted struct {
		RPC, Event string
		Data       json.RawMessage
	}
	// Progress is from a running tool.
	Progress struct {
		plugin.Call
		Metadata json.RawMessage
	}
)

// Listen calls f with the notifications of every user's plugins, until stop is called. Each is an
// [Updated], a [Warning], an [Emitted] or a [Progress].
func (m *Manager) Listen(f func(at identity.Scope, notification any)) (stop func()) {
	m.listeners.Store(&f, nil)
	return func() { m.listeners.Delete(&f) }
}

func (m *Manager) announce(at identity.Scope, notification any) {
	for key := range m.listeners.Range {
		listener := *key.(*func(identity.Scope, any))
		err := catchPanic(func() error {
			listener(at, notification)
			return nil
		})
		if err != nil {
			m.options.Logger.Error("an observer of plugins failed", zap.Error(err))
		}
	}
}
