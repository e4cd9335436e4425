// Package tests uses the built binary as its users do: through its command
// line, its HTTP API, signals and the disk. See CONTRIBUTING.md.
package tests

import (
	"flag"
	"strings"
	"testing"

	"github.com/troupe/troupe/tests/internal/rig"
)

func TestMain(m *testing.M) {
	// These tests spend much of their time waiting, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	rig.Main(m)
}

// newSite makes the test parallel, since sites share nothing.
func newSite(t *testing.T) *rig.Site {
	t.Helper()
	t.Parallel()
	return rig.New(t)
}

// gated is a command that has its effect, and ends once the file "gate" exists.
const gated = "echo ran >> effects; until [ -e gate ]; do sleep 0.05; done"

// stubborn is a command whose three sleepers ignore SIGTERM: a child, an orphan,
// and an orphan in a session of its own.
const stubborn = "trap '' TERM INT HUP; (sleep 600 &); (setsid sleep 600 &); sleep 600 & wait"

func sleepers(site *rig.Site) (n int) {
	for _, line := range site.Processes() {
		if strings.HasPrefix(line, "sleep 600") {
			n++
		}
	}
	return n
}

func awaitSleepers(t *testing.T, site *rig.Site) {
	t.Helper()
	rig.Until(t, "the stubborn tool runs", func() bool { return sleepers(site) == 3 })
}
