package lore

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
)

func TestEachUserHasAGatewayAndADatabaseOfTheirOwn(t *testing.T) {
	home := t.TempDir()
	t.Setenv("XDG_DATA_HOME", home)
	admins := serve(t, http.StatusOK)
	l := forTest(t, env{"LORE_GATEWAY_URL": admins.url, "XDG_DATA_HOME": home})
	self, err := os.Executable()
	must(t, err)
	gatewayOf := func(user string) string {
		h := newHost(t)
		h.at.User = user
		h.options = fmt.Sprintf(`{"command":[%q,"gateway","0"]}`, self)
		e := h.setUp(l).request(provider, "")
		must(t, h.run(e))
		return "http://" + e.HTTP.URL.Host
	}
	ada, bob := gatewayOf("ada"), gatewayOf("bob")
	equal(t, "the admin's gateway", gatewayOf(""), admins.url)
	equal(t, "ada's gateway in another directory", gatewayOf("ada"), ada)
	equal(t, "whether a gateway is shared", ada == bob || ada == admins.url || bob == admins.url, false)

	data := filepath.Join(home, "lore", "troupe-users", "616461")
	must(t, EraseUser("bob"))
	left, err := filepath.Glob(filepath.Join(home, "lore", "troupe-users", "*"))
	must(t, err)
	equal(t, "the folders after bob's erasure", fmt.Sprint(left), fmt.Sprint([]string{data}))
	database, err := os.ReadFile(filepath.Join(data, "lore", "lore.db"))
	must(t, err)
	equal(t, "the data folder and hosted mode of ada's gateway", string(database), data+" 1")

	h := newHost(t)
	h.at.User = "cy"
	holds(t, l.plugin().Setup(t.Context(), h), "each user needs their own", `"command"`)
}
