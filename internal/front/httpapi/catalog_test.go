package httpapi

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/tool/mcp"
)

// put writes a file of the workspace.
func (r *rig) put(name, content string) {
	r.Helper()
	path := filepath.Join(r.dir, name)
	must(r.T, os.MkdirAll(filepath.Dir(path), 0o700))
	must(r.T, os.WriteFile(path, []byte(content), 0o600))
}

// shows demands the JSON that a gjson path picks from a reply.
func (r *rig) shows(path, pick, want string) {
	r.Helper()
	equal(r, path+" "+pick, gjson.Get(r.call(200, "GET "+path, "").text, pick).Raw, want)
}

func (r *rig) offerMore() {
	r.put(".opencode/commands/greet.md", "---\ndescription: Greets\n---\nGreet $ARGUMENTS")
	r.put(".opencode/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies\n---\nSweep first.")
}

func TestCatalogues(t *testing.T) {
	r := newRig(t, "")
	r.offerMore()
	r.shows("/api/config", "0.[type,info.model]", `["document",{"providerID":"mock","model":"m"}]`)
	r.shows("/api/agent", "data.0.[id,mode,hidden]", `["build","primary",false]`)
	r.shows("/api/agent/plan", "data.[id,request]", `["plan",{"settings":{},"headers":{},"body":{}}]`)
	r.shows("/api/command", `data.#(name=="greet").description`, `"Greets"`)
	r.shows("/api/skill", `data.#(id=="tidy").content`, `"Sweep first."`)
	r.shows("/api/model", `data.#(id=="big").[limit.context,cost.0.input,enabled]`, `[100000,3,true]`)
	r.shows("/api/model?types=image", "data", `[]`)
	r.shows("/api/model/default", "data.[providerID,id]", `["mock","m"]`)
	r.shows("/api/provider", `data.#(id=="mock").activation`, `"enabled"`)
	r.shows("/api/provider/mock", "data.id", `"mock"`)
	for _, list := range []string{"plugin", "reference", "shell", "mcp", "experimental/session/ses_1/terminal"} {
		r.shows("/api/"+list, "data", "[]")
	}
	r.shows("/api/mcp/resource", "data", `{"resources":[],"templates":[]}`)
	r.shows("/api/experimental/migration/v1", "status", `"completed"`)
	equal(t, "agent", r.refused(404, protocol.TagAgentNotFound, "x", "GET /api/agent/x", "").AgentID, "x")
	equal(t, "provider", r.refused(404, protocol.TagProviderNotFound, "x", "GET /api/provider/x", "").ProviderID, "x")
	equal(t, "rpc", r.refused(400, protocol.TagRPC, "goal", "POST /api/rpc/goal/get", "{}").Type, "rpc.unavailable")
	for _, path := range []string{"agent/x", "provider/mock", "config", "vcs", "fs/list"} {
		r.refused(404, protocol.TagLocationNotFound, "/nope", "GET /api/"+path+"?location[directory]=/nope", "")
	}
}

func TestNewModelsAreAnnouncedWhereTheyWereListed(t *testing.T) {
	r := newRig(t, "")
	events := r.subscribe("")
	r.call(200, "GET /api/model", "")
	r.server.announce(directory.Change{})
	equal(t, "location", events.last(protocol.EventModels).event().Location.Directory, r.dir)
	for i := range maxRecentDirectories {
		r.server.recentDirectories.add("", fmt.Sprint("/", i))
	}
	equal(t, "the oldest is kept", slices.Contains(r.server.recentDirectories.of(""), r.dir), false)
}

func TestMCPServersComeAndGo(t *testing.T) {
	r := newRig(t, "")
	broken := httptest.NewServer(http.NotFoundHandler())
	defer broken.Close()
	const path, token = "/api/experimental/mcp/docs", "token-0123456789"
	events := r.subscribe("")
	r.refused(400, protocol.TagInvalidRequest, "", "PUT "+path, `{"config":{"type":"remote"}}`)
	r.refused(400, protocol.TagInvalidRequest, "256", "PUT "+path+strings.Repeat("s", maxServerName), `{"config":{}}`)
	r.call(204, "PUT "+path, fmt.Sprintf(`{"config":{"type":"remote","url":%q,"headers":{"Authorization":%q}}}`, broken.URL, token))
	for status := ""; status != mcp.Failed; status = get[[]mcp.Status](r, "/api/mcp")[0].State.Status {
		e := events.last(protocol.EventMCPStatus).event()
		equal(t, "event", e.Location.Directory+string(e.Data), r.dir+`{"server":"docs"}`)
	}
	equal(t, "shows the header", strings.Contains(r.call(200, "GET /api/mcp", "").text, token), false)
	r.call(204, "DELETE "+path, "")
	r.shows("/api/mcp", "data", "[]")
	equal(t, "server", r.refused(404, protocol.TagMCPServerNotFound, "docs", "DELETE "+path, "").Server, "docs")
}

func (r *rig) git(line string, more ...string) {
	r.Helper()
	cmd := exec.CommandContext(r.Context(), "git", append(strings.Fields("-c user.name=t -c user.email=t@example.com "+line), more...)...)
	cmd.Dir, cmd.Env = r.dir, []string{"GIT_CONFIG_NOSYSTEM=1", "PATH=" + os.Getenv("PATH")}
	if out, err := cmd.CombinedOutput(); err != nil {
		r.Fatalf("git %s: %v: %s", line, err, out)
	}
}

func TestProjectsAndBranches(t *testing.T) {
	r := newRig(t, "")
	r.shows("/api/vcs", "data", `{"branch":{}}`)
	linked := filepath.Join(t.TempDir(), "linked")
	r.refused(400, protocol.TagInvalidRequest, "not in a git checkout", "GET /api/vcs/diff?mode=working", "")
	r.git("init -b main")
	r.shows("/api/vcs/base", "data", "null")
	r.git("commit --allow-empty -m first")
	r.git("worktree add -b fix/it", linked)
	there := "?location[directory]=" + linked
	r.shows("/api/vcs"+there, "data", `{"provider":"git","branch":{"current":"fix/it","default":"main"}}`)
	r.shows("/api/vcs/base"+there, "data.ref", `"refs/heads/main"`)
	r.shows("/api/vcs/branch?search=FIX", "data", `["fix/it"]`)
	r.shows("/api/vcs/branch?limit=1", "data.#", "1")
	r.shows("/api/vcs/status", "data", `[{"file":"hello.txt","additions":1,"deletions":0,"status":"added"}]`)
	r.shows("/api/vcs/diff?mode=branch", "data.#.file", `["hello.txt"]`)
	r.shows("/api/vcs/diff?mode=committed", "data", "[]")
	r.git("pack-refs --all")
	r.git("checkout --detach")
	r.shows("/api/vcs", "data.branch", `{"default":"main"}`)
	r.git("symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/trunk")
	r.shows("/api/vcs", "data.branch.default", `"trunk"`)

	main, err := filepath.EvalSymlinks(r.dir)
	must(t, err)
	r.shows("/api/location"+there, "project.[directory,canonical]", fmt.Sprintf("[%q,%q]", linked, main))
	r.create(fmt.Sprintf(`{"location":{"directory":%q}}`, linked))
	r.shows("/api/project", "#.[canonical,vcs,sandboxes]", fmt.Sprintf(`[[%q,"git",[%q]]]`, main, linked))
}

func TestListAndFindFiles(t *testing.T) {
	r := newRig(t, "")
	for _, name := range []string{".git/HEAD", "src/main.go", "src/domain.go", "src/main.log", "my/a/index.go", "out/main.go"} {
		r.put(name, "")
	}
	r.put(".gitignore", "out/\n*.log\n")
	for query, want := range map[string]string{
		"list":                           `[".git/","my/","out/","src/",".gitignore","hello.txt"]`,
		"list?path=my":                   `["my/a/"]`,
		"find?query=MAIN&type=file":      `["src/main.go","src/domain.go","my/a/index.go"]`,
		"find?query=main&limit=1":        `["src/main.go"]`,
		"find?query=&type=directory":     `["my/","src/","my/a/"]`,
		"find?query=head":                `[]`,
		"find?query=main&" + r.at("src"): `["main.go","domain.go"]`,
		"list?path=../my&" + r.at("src"): `["../my/a/"]`,
	} {
		r.shows("/api/fs/"+query, "data.#.path", want)
	}
	r.shows("/api/fs/list?path=my", "data.0.type", `"directory"`)
	equal(t, "path", r.refused(404, protocol.TagFileNotFound, "nope", "GET /api/fs/list?path=nope", "").Path, "nope")
}

func (r *rig) at(sub string) string { return "location[directory]=" + filepath.Join(r.dir, sub) }

func TestReadFile(t *testing.T) {
	r := newRig(t, "")
	const read = "GET /api/fs/read/"
	r.put("sub/a b.txt", "inner")
	r.put("opencode.json", "{}")
	must(t, os.Symlink("../hello.txt", filepath.Join(r.dir, "sub/up")))
	must(t, syscall.Mkfifo(filepath.Join(r.dir, "fifo"), 0o600))
	whole := r.call(200, read+"sub/a%20b.txt", "")
	equal(t, "file", whole.text+" "+whole.header.Get("Content-Security-Policy"), "inner sandbox")
	r.call(304, read+"sub/a%20b.txt", "", "If-None-Match", whole.header.Get("ETag"))
	equal(t, "range", r.call(206, read+"sub/up", "", "Range", "bytes=1-2").text, "el")
	for _, name := range []string{"nope", "sub", "fifo"} {
		r.refused(404, protocol.TagFileNotFound, name, read+name, "")
	}
	r.refused(403, protocol.TagForbidden, "outside", read+"up?"+r.at("sub"), "")
	r.refused(403, protocol.TagForbidden, "outside", read+"..%2Fhello.txt?"+r.at("sub"), "")
	r.refused(403, protocol.TagForbidden, "keys", read+"opencode.json", "")

	inside, above := "location[directory]="+r.data, "location[directory]="+filepath.Dir(r.data)
	for _, line := range []string{"read/format?" + inside, "read/" + filepath.Base(r.data) + "/format?" + above, "list?path=" + r.data, "find?" + inside} {
		r.refused(403, protocol.TagForbidden, "data folder", "GET /api/fs/"+line, "")
	}
	equal(t, "found in the data folder", len(get[[]json.RawMessage](r, "/api/fs/find?query=journal&"+above)), 0)
}
