package tests

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestDoctorPassesASoundSiteAndChangesNothing(t *testing.T) {
	site := newSite(t)
	rig.Contains(t, site.Troupe("doctor").Exits(0).Stdout(), "test/scripted is set up", "is a git checkout", "no host is found")
	rig.Contains(t, site.Troupe("doctor", "--online").Exits(0).Stdout(), "test/scripted answers")
	if _, err := os.Stat(site.Data); !os.IsNotExist(err) {
		t.Errorf("the data folder was made: %v", err)
	}
}

func TestDoctorNamesEachProblem(t *testing.T) {
	site := newSite(t)
	const key = "a-key-that-is-refused"
	provider, err := scripted.Serve(func(*scripted.Request) scripted.Reply {
		return scripted.Reply{Status: http.StatusUnauthorized, Body: `{"error":{"message":"Wrong key: ` + key + `"}}`}
	})
	rig.Must(t, err)
	defer provider.Close()
	site.Config["providers"] = rig.Object{"test": rig.Object{"settings": rig.Object{"baseURL": provider.URL, "apiKey": key}}}
	site.Config["shell"], site.Config["misspelt"] = "/no/such/shell", true
	site.Config["agents"] = rig.Object{"plan": rig.Object{"model": "anthropic/some"}}
	site.Config["mcp"] = rig.Object{"servers": rig.Object{"gone": rig.Object{"type": "local", "command": []string{"no-such-server"}}}}
	site.Write(".opencode/agents/broken.md", "---\n")
	site.Write("data/format", "999\n")
	site.Write("data/password", "open")
	rig.Must(t, os.Chmod(filepath.Join(site.Dir, "data/password"), 0o644))

	expect := func(problems map[string]string, args ...string) {
		t.Helper()
		out := site.Troupe(append([]string{"doctor", "--format=json"}, args...)...).Exits(1).Stdout()
		for part, want := range problems {
			finding := gjson.Get(out, `#(text%"*`+part+`*")`)
			rig.Equal(t, part+" in "+out, finding.Get("level").Str+" "+finding.Get("topic").Str, want)
		}
		rig.Equal(t, "the key is shown", strings.Contains(out, key), false)
	}
	expect(map[string]string{
		"misspelt": "warn config", "Wrong key": "fail model", "ANTHROPIC_API_KEY": "fail model", "/no/such/shell": "fail shell",
		"version 999": "fail data", "chmod 600": "warn data", "broken.md:1": "fail workspace", "no-such-server": "warn mcp",
	}, "--online", "--data", "data")
	expect(map[string]string{"cannot write": "fail data", "nowhere": "fail workspace"}, "--data", "add.sh", "nowhere")
	site.Config = rig.Object{"model": 5}
	expect(map[string]string{"troupe.json": "fail config"})
	site.Config = nil
	expect(map[string]string{"No model is configured": "fail model"})
}
