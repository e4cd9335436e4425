package rig

import (
	"maps"
	"net/http"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/base/await"
)

// Member adds a user who is granted some directories, and returns the site as they see it. See [Site.As].
func (s *Site) Member(name string, directories ...string) *Site {
	s.t.Helper()
	s.Call(http.StatusOK, "POST", "/api/troupe/user", Object{"name": name, "grant": directories})
	return s.As(s.Call(http.StatusOK, "POST", "/api/troupe/user/"+name+"/token", Object{"label": "test"}).Get("data.token").Str)
}

// As returns a site whose requests and programs have a token in the place of the password. Its
// requests go where those of s do, also after a restart. Start hosts from s, and not from it.
func (s *Site) As(token string) *Site {
	other := &Site{
		Home: s.Home, Dir: s.Dir, Data: s.Data, Env: maps.Clone(s.Env), Config: s.Config, Model: s.Model,
		t: s.t, password: token, client: s.client, origin: s, cluster: s.cluster, pickNode: s.pickNode,
	}
	if other.Env != nil {
		other.Env["OPENCODE_PASSWORD"] = token
	}
	return other
}

// Password returns what the site's requests carry, which is a token after [Site.As].
func (s *Site) Password() string { return s.password }

// Listen opens the live event stream, and returns a function that waits until it has ended.
func (s *Site) Listen() (awaitEnd func()) {
	s.t.Helper()
	var connected, ended atomic.Bool
	go func() {
		defer ended.Store(true)
		for !connected.Load() && s.t.Context().Err() == nil { // A node may be unavailable for a moment.
			_ = s.Stream(s.t.Context(), "/api/event", func(string, gjson.Result) { connected.Store(true) })
			await.Sleep(s.t.Context(), poll)
		}
	}()
	Until(s.t, "the event stream is open", connected.Load)
	return func() {
		s.t.Helper()
		Until(s.t, "the event stream has ended", ended.Load)
	}
}
