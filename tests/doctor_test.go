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
	site.Model.Script(fetchCode)
	online := site.Troupe("doctor", "--online").Exits(0)
	rig.Contains(t, online.Stderr()+online.Stdout(), "spends a few tokens", "test/scripted answers, calls a tool and reads its result")
	if _, err := os.Stat(site.Data); !os.IsNotExist(err) {
		t.Errorf("the data folder was made: %v", err)
	}
}

// fetchCode is a model that calls the tool on offer, and answers with its result.
func fetchCode(r *scripted.Request) scripted.Reply {
	if r.Step() == 0 {
		return scripted.Run(scripted.Use(r.Tools[0], nil))
	}
	return scripted.Say(r.Results()[0])
}

func TestDoctorTriesEachProvider(t *testing.T) {
	site := newSite(t)
	site.Model.Script(func(r *scripted.Request) scripted.Reply {
		switch {
		case r.Model == "talks", r.Model == "forgets" && r.Step() > 0:
			return scripted.Say("Hello.")
		case r.Model == "strays" && r.Step() == 0:
			return scripted.Run(scripted.Use("other", nil))
		case r.Model == "chokes" && r.Step() > 0:
			return rig.Refuse("No such role: tool")
		}
		return fetchCode(r)
	})
	for _, name := range []string{"talks", "forgets", "strays", "chokes"} {
		site.Config["providers"].(rig.Object)[name] = rig.Object{
			"settings": rig.Object{"baseURL": site.Model.URL}, "models": rig.Object{name: rig.Object{}},
		}
	}
	rig.Contains(t, site.Troupe("doctor", "--online").Exits(1).Stdout(),
		"test/scripted answers, calls", "talks/talks answers, but did not call", "not with the tool's result",
		`strays/strays makes a call that cannot be run: "other"`,
		"chokes/chokes calls a tool, but does not answer after its result: No such role")
	site.Troupe("doctor", "--online", "--model", "test/scripted").Exits(0)
}

func TestDoctorHidesAKeyThatAModelEchoes(t *testing.T) {
	const key = "sk-echoed-0123456789"
	site := newSite(t)
	site.Config["providers"] = rig.Object{"test": rig.Object{"settings": rig.Object{"baseURL": site.Model.URL, "apiKey": key}}}
	site.Model.Expect(
		scripted.Say(strings.Repeat("a", 189)+key), // The quotation would end within the key.
		scripted.Run(scripted.Use(key, rig.Object{"name": key})),
	)
	for range 2 {
		out := site.Troupe("doctor", "--online").Exits(1).Stdout()
		rig.Contains(t, out, "[redacted]")
		rig.Equal(t, "the key is shown", strings.Contains(out, key[:9]), false)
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
