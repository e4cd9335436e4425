package httpapi

import (
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

const ownKey = "adas-own-key-0123456789"

// connections describes a provider's connections as OpenCode's clients get them.
func (r *rig) connections(provider string) string {
	var names []string
	for _, c := range get[protocol.Integration](r, "/api/integration/"+provider).Connections {
		names = append(names, c.Label+c.Name)
	}
	return strings.Join(names, " ")
}

func TestOpenCodesClientsManageKeysAndNeverGetOne(t *testing.T) {
	r := newRig(t, "")
	ada, bob := r.member("ada"), r.member("bob") // Neither has a directory, which keys do not need.
	events := ada.subscribe("")
	ada.call(200, "GET /api/model/default?location[directory]="+r.dir+"/on-her-laptop", "")
	equal(t, "at first", ada.connections("mock"), "HOST_KEY")

	ada.call(204, "POST /api/integration/mock/connect/key", `{"key":"`+ownKey+`","label":"work","answer":null}`)
	equal(t, "events", typesOf(events.until(protocol.EventCredentialSwitched)), "credential.updated credential.switched")
	spare := `{"id":"cred_spare","integrationID":"mock","label":"spare","value":{"type":"key","key":"` + ownKey + `"},"activate":false}`
	replies := ada.call(200, "POST /api/credential", spare).text
	ada.refused(409, protocol.TagConflict, "this id", "POST /api/credential", spare)
	equal(t, "with a spare", ada.connections("mock"), "work spare")

	for _, other := range []*rig{bob, r} {
		other.refused(404, protocol.TagCredentialNotFound, "no secret", "DELETE /api/credential/cred_spare", "")
		other.refused(404, protocol.TagCredentialNotFound, "no secret", "POST /api/credential/cred_spare/activate", "")
		equal(t, "another's keys", len(get[[]protocol.Credential](other, "/api/credential")), 0)
	}
	bob.call(200, "POST /api/credential", spare)

	ada.call(204, "PATCH /api/credential/cred_spare", `{"label":"home"}`)
	ada.call(204, "POST /api/credential/cred_spare/activate", "")
	equal(t, "switched", ada.connections("mock"), "home work")
	for _, path := range []string{"/api/credential", "/api/integration", "/api/troupe/secret"} {
		replies += ada.call(200, "GET "+path, "").text
	}
	trail, err := r.server.host.Audit.List(t.Context(), session.AuditQuery{})
	must(t, err)
	replies += r.call(200, "GET /api/troupe/seal", "").text + fmt.Sprint(trail)
	if strings.Contains(replies, ownKey) || !strings.Contains(replies, "key.activate") {
		t.Errorf("the replies have the key, or lack its audit: %s", replies)
	}
	ada.call(204, "DELETE /api/credential/cred_spare", "")
	equal(t, "the one left is in use", get[[]protocol.Credential](ada, "/api/credential")[0].Active, true)
}

func TestWhatIsNoKeyForAProviderIsRefused(t *testing.T) {
	r := newRig(t, "")
	r.refused(404, protocol.TagIntegrationNotFound, "nowhere", "POST /api/integration/nowhere/connect/key", `{"key":"k"}`)
	for _, tc := range []struct{ cause, line, body string }{
		{"no such provider", "POST /api/troupe/secret", `{"kind":"key","name":"nowhere","value":"k"}`},
		{"no address", "POST /api/integration/azure/connect/key", `{"key":"k"}`},
		{"exports", "POST /api/credential", `{"integrationID":"mock","value":{"type":"key","key":"[redacted]"}}`},
		{"not built", "POST /api/credential", `{"integrationID":"mock","value":{"type":"oauth","access":"a"}}`},
		{"not built", "POST /api/integration/mock/connect/oauth", `{"methodID":"m"}`},
	} {
		r.refused(400, protocol.TagInvalidRequest, tc.cause, tc.line, tc.body)
	}
}

func TestAUserIsOfferedTheModelsThatTheyCanCall(t *testing.T) {
	r := newRig(t, "")
	ada := r.member("ada", r.dir)
	at := "?location[directory]=" + r.dir
	offered := func(r *rig) (names string) {
		for _, m := range get[[]protocol.ModelInfo](r, "/api/model"+at) {
			names += " " + m.ProviderID + "/" + m.ID
		}
		return names
	}
	equal(t, "with the host's key", offered(ada), " mock/big mock/m")
	r.call(200, "PATCH /api/troupe/user/ada", `{"hostKeys":false}`)
	equal(t, "without it, only the default, which says how to add a key", offered(ada), " mock/m")
	ada.call(200, "POST /api/troupe/secret", `{"kind":"key","name":"mock","value":"`+ownKey+`"}`)
	equal(t, "with her own", offered(ada), " mock/big mock/m")
	ada.call(200, "POST /api/troupe/secret", `{"kind":"key","name":"openrouter","value":"`+ownKey+`"}`)
	ada.call(200, "GET /api/provider/openrouter"+at, "")
	r.call(404, "GET /api/provider/openrouter"+at, "")
}
