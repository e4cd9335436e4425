package rig

import (
	"maps"
	"net/http"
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
