package tests

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/troupe/troupe/tests/internal/rig"
)

func TestADeletedSessionsSnapshotsAreFreedBesideALivingOne(t *testing.T) {
	site := newSite(t)
	site.Serve()
	living, deleted := site.NewSession(), site.NewSession()
	living.Run("echo kept > kept")
	deleted.Run("head -c 1000000 /dev/urandom > bulk")
	packBytes := func() (total int64) {
		single, _ := filepath.Glob(filepath.Join(site.Data, "snapshots", "*.pack"))
		shared, _ := filepath.Glob(filepath.Join(site.Dir, ".git", "troupe", "*.pack"))
		for _, pack := range append(single, shared...) {
			if info, err := os.Stat(pack); err == nil {
				total += info.Size()
			}
		}
		return total
	}
	rig.Equal(t, "whether the packs have the bulk", packBytes() > 1_000_000, true)

	deleted.Call(http.StatusNoContent, "DELETE", "", nil)
	rig.Until(t, "the bulk is freed", func() bool { return packBytes() < 100_000 })
	rig.Equal(t, "the diff", living.Call(http.StatusOK, "GET", "/diff", nil).Get("data.#.file").Raw, `["kept"]`)
	living.Call(http.StatusNoContent, "DELETE", "", nil)
	rig.Until(t, "all is freed", func() bool { return packBytes() == 0 })
}
