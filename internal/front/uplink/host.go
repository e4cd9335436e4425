package uplink

import (
	"context"
	"io"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/port"
)

// Host is all that an uplink needs of its host. Every field is required.
type Host struct {
	Sessions Sessions
	Relayed  port.Relayed
	Offer    *directory.Offer
}

// Sessions reaches a host's sessions. Large content is only named, and read with OpenBlob.
type Sessions interface {
	Info(ctx context.Context, id string) (session.Info, error)
	Status(ctx context.Context, id string) (session.Status, error)
	List(ctx context.Context, q session.ListQuery) ([]session.Info, error)
	Messages(ctx context.Context, id string, q session.MessageQuery) ([]session.Message, error)
	OpenBlob(b session.Blob) io.Reader
	Ancestors(id string) []string

	Watch(id string, f func([]session.Event)) (stop func())
	OnGap(f func(user string)) (stop func())
	Closing() <-chan struct{}

	Create(ctx context.Context, n session.NewSession) (session.Info, error)
	Delete(ctx context.Context, id string) error
	Prompt(ctx context.Context, id string, p session.Prompt) (session.Item, error)
	Switch(ctx context.Context, id, agent string, model session.ModelRef) error
	Interrupt(ctx context.Context, id string, how session.Interrupt) (bool, error)
	Wait(ctx context.Context, id string) error

	Requests(ctx context.Context, directory string) ([]session.Request, error)
	Request(ctx context.Context, id, request string) (session.Request, *session.Answer, error)
	Answer(ctx context.Context, id, request string, a session.Answer) error
}
