package uplink

import (
	"context"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
)

// promptCallers reports who asks for each prompt.
type promptCallers struct {
	Sessions
	callers chan identity.Caller
}

func (p promptCallers) Prompt(ctx context.Context, id string, prompt session.Prompt) (session.Item, error) {
	p.callers <- identity.From(ctx)
	return p.Sessions.Prompt(ctx, id, prompt)
}

func TestACommandIsAskedByAViewer(t *testing.T) {
	r := newRig(t)
	id := r.create("Mine")
	callers := make(chan identity.Caller, 1)
	r.ports.Sessions = promptCallers{r.ports.Sessions, callers}
	r.start()
	r.say(id, "hi")
	equal(t, <-callers, identity.Caller{Kind: identity.Viewer})
}
