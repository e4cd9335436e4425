package tests

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestABrokenProjectConfigStopsTheTurnUntilItIsMended(t *testing.T) {
	site := newSite(t)
	site.Write("opencode.json", "{\n\"permission\": {\"bash\": \"dney\"}}")
	site.Serve()
	const cause = "opencode.json:2: permission.bash: must be one of"
	rig.Contains(t, site.Troupe("run", "Go.").Exits(1).Stderr(), cause)
	s := site.OnlySession()
	rig.Contains(t, s.Messages().Raw, cause)
	rig.Contains(t, site.Troupe("doctor").Exits(1).Stdout(), cause)
	rig.Equal(t, "the requests", len(site.Model.Requests()), 0)

	site.Write("opencode.json", `{"permission": {"bash": "deny"}}`)
	site.Model.Expect(rig.Shell("echo ran >> effects"), scripted.Say("Refused."))
	site.Troupe("session", "resume", s.ID).Exits(0)
	site.Model.Await(2)
	s.Await("idle")
	rig.Contains(t, string(site.Model.Await(1).Body), "Go.")
	rig.Equal(t, "the effects", site.Read("effects"), "")
}

func TestOpenCodesGlobalConfigRestrictsBesideOurOwn(t *testing.T) {
	site := newSite(t)
	dir := filepath.Join(site.Env["XDG_CONFIG_HOME"], "opencode")
	rig.Must(t, os.MkdirAll(dir, 0o700))
	rig.Must(t, os.WriteFile(filepath.Join(dir, "opencode.json"), []byte(`{"permission": {"bash": {"echo *": "deny"}},
		"policies": [{"action": "mcp.use", "resource": "*", "effect": "deny"}], "disabled_providers": ["ollama"]}`), 0o600))
	site.Write("opencode.json", `{"provider": {"test": {"blacklist": ["spare"]}}, "agent": {"plan": {"model": "test/planner"}}}`)
	site.Model.Expect(rig.Shell("echo ran >> effects"), scripted.Say("Refused."))
	site.Serve()
	site.Troupe("run", "Go.").Exits(0)
	rig.Equal(t, "the effects", site.Read("effects"), "")
	rig.Contains(t, site.Troupe("run", "--model", "test/spare", "Go.").Exits(1).Stderr(), "provider.test.blacklist[0]: denies it")

	refusal := site.Call(http.StatusBadRequest, "POST", "/api/session", rig.Object{"model": rig.Object{"providerID": "ollama", "id": "m"}})
	rig.Contains(t, refusal.Raw, "disabled_providers[0]: denies it")
	refusal = site.Call(http.StatusBadRequest, "PUT", "/api/experimental/mcp/db", rig.Object{"config": rig.Object{"type": "local", "command": []string{"true"}}})
	rig.Contains(t, refusal.Raw, "policies[0]: denies it")
	// A client that missed an agent's model in this list would pick another.
	rig.Equal(t, "the models", site.Call(http.StatusOK, "GET", "/api/model", nil).Get("data.#.id").Raw, `["planner","scripted"]`)
}

func TestRunNamesAMissingPrice(t *testing.T) {
	site := newSite(t)
	site.Config["budget"] = rig.Object{"day": rig.Object{"cost": 5}}
	site.Serve()
	rig.Contains(t, site.Troupe("run", "Go.").Exits(1).Stderr(), "the model test/scripted has no price", `providers.test.models."scripted".cost`)
	rig.Equal(t, "the requests", len(site.Model.Requests()), 0)
}
