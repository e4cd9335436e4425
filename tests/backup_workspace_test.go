//go:build slow

package tests

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/troupe/troupe/persistence"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestAManagedWorkspaceOutlivesItsOriginInABackupAndARepair(t *testing.T) {
	const state = "cksum large; cat note; git log --format=%H; git status --short"
	site, file := newBackupSite(t)
	host := site.Serve()
	workspace := site.Call(http.StatusOK, "POST", "/api/troupe/workspace", rig.Object{"repository": site.Dir}).Get("data")
	location := rig.Object{"directory": workspace.Get("directory").Str}
	s := site.Session(site.Call(http.StatusOK, "POST", "/api/session", rig.Object{"location": location}).Get("data.id").Str)
	s.Run("head -c 500000 /dev/urandom > large; echo saved > note; git add note; git commit -qm Note")
	want := s.Run(state)
	rig.Contains(t, site.Troupe("backup", file).Exits(0).Stdout(), "Saved 1 session and 1 workspace")
	s.Run("echo later > note")
	host.Stop()
	rig.Must(t, os.RemoveAll(filepath.Join(site.Dir, ".git")))
	rig.Must(t, os.RemoveAll(filepath.Join(site.Data, "mirrors")))

	site.Troupe("restore", "--replace", file).Exits(0)
	moved, err := filepath.Glob(filepath.Join(site.Data, "replaced-*", "workspaces", "*", "note"))
	rig.Must(t, err)
	rig.Equal(t, "the checkouts that were moved aside", len(moved), 1)
	host = site.Serve()
	rig.Equal(t, "the restored files", s.Run(state), want)

	s.Run("head -c 500000 /dev/urandom > lost")
	host.Stop()
	loseNewestPart(t, site, workspace.Get("id").Str)
	rig.Contains(t, site.Troupe("verify").Exits(1).Stdout(), workspace.Get("id").Str, "checkpoints after")
	rig.Contains(t, site.Troupe("repair").Exits(0).Stdout(), "Lost: "+workspace.Get("id").Str, "checkpoints after")
	site.Troupe("verify").Exits(0)
	rig.Must(t, os.RemoveAll(filepath.Join(site.Data, "workspaces")))
	site.Serve()
	rig.Equal(t, "the repaired files", s.Run(state), want)
	rig.Contains(t, site.Troupe("workspace", "show", workspace.Get("id").Str).Exits(0).Stdout(), "A repair has dropped")
}

// loseNewestPart erases the part that a workspace's checkpoints have got last. Pebble would
// spend many seconds on a flipped bit in one.
func loseNewestPart(t *testing.T, site *rig.Site, workspace string) {
	t.Helper()
	journal, err := persistence.Open(site.Data, persistence.Options{})
	rig.Must(t, err)
	var newest string
	parts := persistence.ListQuery{Scope: "part/" + workspace + "/", Descending: true}
	rig.Must(t, journal.List(parts, func(at persistence.Position, _ []byte) bool {
		newest = at.Stream
		return false
	}))
	rig.Must(t, journal.Erase(newest, 0))
	rig.Must(t, journal.Close())
}
