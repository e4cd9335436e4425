package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/sse"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/plugin"
)

// A setup is a plugin's, with the rig of the user whom it serves.
type setup struct {
	*rig
	host plugin.Host
	// loaded ends when it is unloaded.
	loaded context.Context
}

// pluginTeam returns the setups of one plugin in one directory, for the admin and two members.
func pluginTeam(t *testing.T) (admin, ada, bob setup) {
	setups := make(chan setup, 3)
	r := newPluginRig(t, func(ctx context.Context, h plugin.Host) error {
		setups <- setup{host: h, loaded: ctx}
		return nil
	})
	load := func(r *rig, user string) setup {
		r.call(200, "GET /api/plugin", "")
		s := <-setups
		s.rig = r
		equal(r, "the plugin's user", s.host.Location().User, user)
		return s
	}
	return load(r, ""), load(r.member("ada", r.dir), "ada"), load(r.member("bob", r.dir), "bob")
}

func TestAPluginsEventsAndStorageAreItsUsers(t *testing.T) {
	admin, ada, bob := pluginTeam(t)
	for _, s := range []setup{admin, ada} {
		must(t, s.host.Storage().Set("of "+s.host.Location().User, json.RawMessage("1")))
	}
	for want, s := range map[string]setup{"[of ]": admin, "[of ada]": ada, "[]": bob} {
		entries, err := s.host.Storage().Scan("", "", 0)
		must(t, err)
		equal(t, "the stored keys", fmt.Sprint(each(entries, func(e plugin.Entry) string { return e.Key })), want)
	}

	for _, s := range []setup{admin, bob} {
		events := s.host.Events(t.Context())
		resp, err := askAPI(t.Context(), s.host, "GET", "/api/event", "")
		must(t, err)
		stream := listener{s.rig, sse.NewReader(resp.Body, 1<<20)}
		stream.until(protocol.EventConnected)
		ada.create("{}")
		own := s.create("{}")
		equal(t, "the first session on its stream is its user's", strings.Contains(stream.last(protocol.EventCreated).Text, own), true)
		must(t, resp.Body.Close())
		for e, err := range events {
			must(t, err)
			equal(t, "the first session in its events", e.Session, own)
			break
		}
	}

	bobs, admins := bob.subscribe("?types="+protocol.EventToast), admin.subscribe("?types="+protocol.EventToast)
	ada.host.Warn("for ada")
	bob.host.Warn("for bob")
	equal(t, "bob's first warning is his", strings.Contains(bobs.last(protocol.EventToast).Text, "for bob"), true)
	equal(t, "the admin's first is ada's", strings.Contains(admins.last(protocol.EventToast).Text, "for ada"), true)

	ada.host.Fail(errors.New("it has died"))
	for want, s := range map[int]setup{0: bob, 1: ada} {
		equal(t, "failed plugins", len(get[session.Attention](s.rig, "/api/troupe/attention").Plugins), want)
	}
}

func TestAPluginHasItsUsersRights(t *testing.T) {
	admin, ada, bob := pluginTeam(t)
	own, others := ada.create("{}"), bob.create("{}")
	// The calls are made within an admin's request, whose rights must not pass to them.
	asAdmin := make(chan context.Context, 1)
	_, err := admin.host.Serve(plugin.RPC{ID: "acme", Methods: map[string]plugin.Method{"keep": {
		Call: func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
			asAdmin <- context.WithoutCancel(ctx)
			return nil, nil
		},
	}}})
	must(t, err)
	ada.refused(400, protocol.TagRPC, "No plugin serves", "POST /api/rpc/acme/keep", "{}")
	admin.call(200, "POST /api/rpc/acme/keep", "{}")
	ctx := <-asAdmin
	status := func(path string) int {
		resp, err := askAPI(ctx, ada.host, "GET", path, "")
		must(t, err)
		must(t, resp.Body.Close())
		return resp.StatusCode
	}
	equal(t, "its own session, another's, and the users",
		[]int{status("/api/session/" + own), status("/api/session/" + others), status("/api/troupe/user")}, []int{200, 404, 403})
	for id, want := range map[string]error{own: nil, others: session.ErrNotFound} {
		_, describing := ada.host.Session(ctx, id)
		_, prompting := ada.host.Prompt(ctx, plugin.Input{SessionID: id, Prompt: plugin.Prompt{Text: "hi"}, AdmitOnly: true})
		equal(t, fmt.Sprint(describing, " and ", prompting), errors.Is(describing, want) && errors.Is(prompting, want), true)
	}

	admin.call(200, "PATCH /api/troupe/user/ada", fmt.Sprintf(`{"withdraw":[%q]}`, admin.dir))
	<-ada.loaded.Done()
	equal(t, "bob's plugin", bob.loaded.Err(), nil)
}
