package workspace

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/troupe/troupe/internal/base/ids"
)

func TestManagedPathsAreMappedToThisNode(t *testing.T) {
	id := ids.New(ManagedPrefix)
	here := Checkouts{DataDir: "/here"}
	for path, want := range map[string]string{
		"/there/workspaces/" + id:                                "/here/workspaces/" + id,
		"/there/workspaces/" + id + "/":                          "/here/workspaces/" + id,
		"/workspaces/workspaces/" + id + "/a/../b":               "/here/workspaces/" + id + "/b",
		"/there/workspaces/" + id + "/workspaces/" + id + "/sub": "/here/workspaces/" + id + "/workspaces/" + id + "/sub",
		"/there/workspaces/" + id + "/../../journal":             "",
		"/there/workspaces/" + id + "x":                          "",
		"/there/workspaces/wsp_mine":                             "",
		"/there/" + id:                                           "",
		"there/workspaces/" + id:                                 "",
	} {
		wantID := id
		if want == "" {
			want, wantID = path, ""
		}
		if got := here.Local(path); got != want {
			t.Errorf("Local(%q) = %q, want %q", path, got, want)
		}
		if got := ManagedID(path); got != wantID {
			t.Errorf("ManagedID(%q) = %q, want %q", path, got, wantID)
		}
	}
}

func TestManagedWorkspaceKeepsItsRootAndProject(t *testing.T) {
	id := ids.New(ManagedPrefix)
	root := Checkouts{DataDir: t.TempDir()}.Root(id)
	for _, dir := range []string{".git", "nested/.git"} {
		if err := os.MkdirAll(filepath.Join(root, dir), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	elsewhere, _ := ManagedLocation("/there/workspaces/" + id)
	want := Location{Directory: root + "/nested", Root: root, Project: elsewhere.Project, Subpath: "nested", Git: true}
	if got, err := Resolve(root + "/nested"); got != want || err != nil {
		t.Errorf("Resolve = %+v, %v; want %+v", got, err, want)
	}
}
