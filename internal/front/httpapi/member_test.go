package httpapi

import (
	"encoding/json"

	"github.com/troupe/troupe/internal/front/protocol"
)

// member adds a user who is granted some directories, and returns a rig whose requests are theirs.
func (r *rig) member(name string, directories ...string) *rig {
	r.Helper()
	body, err := json.Marshal(object{"name": name, "grant": directories})
	must(r.T, err)
	r.call(200, "POST /api/troupe/user", string(body))
	return r.as(r.newToken(name, `{"label":"test"}`).Token)
}

func (r *rig) newToken(user, body string) protocol.Token {
	r.Helper()
	return parse[protocol.Data[protocol.Token]](r, r.call(200, "POST /api/troupe/user/"+user+"/token", body).text).Data
}

// as returns a rig whose requests carry a token, or another password.
func (r *rig) as(secret string) *rig {
	other := *r
	other.secret = secret
	return &other
}
