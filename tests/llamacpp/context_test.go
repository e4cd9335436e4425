//go:build llamacpp

package llamacpp

import (
	"net/http"
	"testing"

	"github.com/troupe/troupe/tests/internal/rig"
)

func TestTheServersContextIsRead(t *testing.T) {
	site := rig.New(t)
	site.Config["model"] = "llamacpp/tiny"
	site.Config["providers"] = rig.Object{"llamacpp": rig.Object{"settings": rig.Object{"baseURL": startServer(t, site) + "/v1"}}}
	site.Serve()
	s := site.NewSession()
	s.Prompt("Go.")
	rig.Until(t, "the model is listed with the server's context", func() bool {
		return site.Call(http.StatusOK, "GET", "/api/model/default", nil).Get("data.limit.context").Int() == contextTokens
	})
}
