//go:build llamacpp

// Package llamacpp runs turns through llama.cpp's llama-server, in each of the protocols
// that it speaks. The server's templates, parsers, streams and errors are real. The model
// is generated, so this says nothing of a model's quality. Run it with ".ci/run llamacpp".
package llamacpp

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/troupe/troupe/tests/internal/rig"
)

// contextTokens is about twice what the system prompt and the tools take, at a token for each byte.
const contextTokens = 28 << 10

var listening = regexp.MustCompile(`listening on (http://\S+)`)

func TestMain(m *testing.M) {
	rig.RequireOnlyLoopback("llamacpp")
	rig.Main(m)
}

// inEachProtocol runs test with a site whose default model is on a server of its own.
// test may add to the model's config before it starts a host.
func inEachProtocol(t *testing.T, test func(t *testing.T, site *rig.Site, model rig.Object)) {
	for name, pkg := range map[string]string{
		"chat":      "openai-compatible",
		"responses": "openai-compatible/responses",
		"messages":  "anthropic-compatible",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site := rig.New(t)
			model := rig.Object{}
			site.Config["model"] = "llama/tiny"
			site.Config["providers"] = rig.Object{"llama": rig.Object{
				"package":  pkg,
				"settings": rig.Object{"baseURL": startServer(t, site) + "/v1"},
				"models":   rig.Object{"tiny": model},
			}}
			test(t, site, model)
		})
	}
}

// startServer returns the server's URL once it has loaded the model.
func startServer(t *testing.T, site *rig.Site) (url string) {
	file := filepath.Join(site.Home, "tiny.gguf")
	rig.Must(t, os.WriteFile(file, modelFile(), 0o600))
	server := site.Start(site.Command("llama-server",
		"--model", file, "--alias", "tiny", "--jinja", "--offline",
		"--host", "127.0.0.1", "--port", "0",
		"--ctx-size", strconv.Itoa(contextTokens), "--parallel", "1", "--threads", "1",
		"--top-k", "1",
	))
	rig.Until(t, "the server is ready", func() bool {
		if server.Ended() {
			t.Fatal("the server has ended")
		}
		match := listening.FindStringSubmatch(server.Stderr())
		if match == nil {
			return false
		}
		url = match[1]
		resp, err := http.Get(url + "/health")
		rig.Must(t, err)
		defer resp.Body.Close()
		return resp.StatusCode == http.StatusOK
	})
	return url
}
