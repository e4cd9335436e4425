//go:build slow

package actors

import (
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
)

// serve returns the repository's URL with a token. The token "reader" can fetch, and "writer" can also push.
func (r remote) serve() func(token string) string {
	git, err := exec.LookPath("git")
	must(r.t, err)
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{
		"GIT_PROJECT_ROOT=" + filepath.Dir(r.path), "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=ci",
	}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		_, token, _ := request.BasicAuth()
		if token == "writer" || token == "reader" && !strings.Contains(request.RequestURI, "receive-pack") {
			backend.ServeHTTP(w, request)
			return
		}
		w.Header().Set("WWW-Authenticate", "Basic")
		w.WriteHeader(http.StatusUnauthorized)
	}))
	r.t.Cleanup(server.Close)
	return func(token string) string {
		return "http://ci:" + token + "@" + server.Listener.Addr().String() + "/remote.git"
	}
}

func TestARepeatedRequestRenewsAURLsToken(t *testing.T) {
	r := newRemote(t)
	url := r.serve()
	w := start(t, script{"write": calls(writes("new", "x\n"))})
	must(t, os.MkdirAll(w.parts.DataDir, 0o700)) // The journal is in memory, and the key is not.
	n := session.NewTask{ID: "renewed", Prompt: "write", Repository: url("expired"), Push: "fix"}
	j := w.task(n)
	j.ends("failed workspace")
	n.Repository = url("reader")
	must(t, errOf(w.parts.Tasks.Retry(w.ctx, n)))
	failed := j.ends("failed push")
	n.Repository = url("writer")
	must(t, errOf(w.parts.Tasks.Retry(w.ctx, n)))
	j.ends("succeeded")

	push := func(token string) error {
		must(t, errOf(w.parts.Workspaces.Create(w.ctx, session.NewWorkspace{ID: failed.Workspace, Repository: url(token)})))
		return errOf(w.parts.Workspaces.Push(w.ctx, failed.Workspace, session.NewPush{Branch: "again"}))
	}
	wantErr(t, push("reader"), session.ErrInvalid)
	must(t, push("writer"))
	equal(t, r.branches(), "again\nfix\nmain\ntaken")
}

func TestARetriedBatchTakesTheNewToken(t *testing.T) {
	url := newRemote(t).serve()
	w := start(t, nil)
	must(t, os.MkdirAll(w.parts.DataDir, 0o700))
	b := w.rows("go")
	b.Defaults = session.NewTask{Repository: url("expired")}
	w.submit(b)
	equal(t, endsOf(w.settles(session.BatchEnded)), "0 failed workspace")
	b.Defaults.Repository = url("reader")
	b.RetryFailed = true
	w.submit(b)
	equal(t, endsOf(w.settles(session.BatchEnded)), "0 succeeded")
}
