package uplink

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/relay/wire"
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

func TestTheRelayLearnsNothingOfAMembersSession(t *testing.T) {
	r := newRig(t)
	handler, err := r.host.Handler(actors.HandlerOptions{Password: "secret"})
	must(t, err)
	body := wire.JSON(object{"name": "alice", "grant": []string{r.options.Directory}})
	add := httptest.NewRequest(http.MethodPost, "/api/troupe/user", strings.NewReader(string(body)))
	add.SetBasicAuth("opencode", "secret")
	handler.ServeHTTP(httptest.NewRecorder(), add)
	alice := identity.With(r.ctx, identity.Caller{User: "alice"})
	hers, err := r.host.Create(alice, actors.NewSession{Title: "Hers", Directory: r.options.Directory})
	must(t, err)
	r.rename(hers.ID, "Still hers")
	id := r.create("Mine")
	r.start()
	r.awaitSynced(id)

	equal(t, r.command(wire.SendMessage, hers.ID, message(hers.ID, "hi")), errNotOwned.Error())
	equal(t, len(r.relay.claimed()), 1)
	r.relay.with(func(s *relayState) {
		for _, p := range s.posts {
			if p.session != id {
				t.Errorf("the relay got %+v", p)
			}
		}
	})
}
