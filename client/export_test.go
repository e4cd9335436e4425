package client

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/internal/front/httpapi"
	"github.com/troupe/troupe/scripted"
)

// StartHost serves a real host with a scripted model, which asks before any "echo".
// Its password is "secret". The examples use it too.
func StartHost(script scripted.Script) (url, dir string, stop func()) {
	dir, model := must(os.MkdirTemp("", "troupe-client")), must(scripted.Serve(script))
	must(0, os.Mkdir(dir+"/work", 0o700))
	host := must(actors.Open(actors.Options{DataDir: dir + "/data", Config: fmt.Sprintf(`{
		"agents": {"title": {"disabled": true}, "helper": {"mode": "subagent", "description": "Helps."}},
		"model": "test/m", "providers": {"test": {"settings": {"baseURL": %q}}}, "retry": {"min_delay": 1, "max_delay": 1},
		"shell": "/bin/sh", "permissions": [{"action": "shell", "resource": "echo *", "effect": "ask"}]}`, model.URL)}))
	handler := httpapi.New(host, httpapi.Options{Password: "secret"})
	server := httptest.NewServer(handler)
	return server.URL, dir + "/work", func() {
		must(0, host.Close(context.Background()))
		handler.Close()
		server.Close()
		model.Close()
		must(0, os.RemoveAll(dir))
	}
}
