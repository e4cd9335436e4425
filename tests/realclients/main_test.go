//go:build realclients

// Package realclients points OpenCode's own clients at the built binary, and
// checks all that it sends them against OpenCode's own schemas. Run it with
// ".ci/run realclients".
package realclients

import (
	"errors"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/troupe/troupe/tests/internal/rig"
)

var nodeModules = os.Getenv("TROUPE_NODE_MODULES")

func TestMain(m *testing.M) {
	if !filepath.IsAbs(nodeModules) {
		log.Fatal("TROUPE_NODE_MODULES must be the absolute path of a node_modules with the packages of package.json")
	}
	rig.RequireOnlyLoopback("realclients")
	rig.Main(m)
}

// fixture is a site whose clients reach its host through a recorder. When the
// test ends, all that they were sent is validated.
type fixture struct {
	*rig.Site
	*recorder
	t *testing.T
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	site := rig.New(t)
	s := &fixture{Site: site, recorder: record(t, site), t: t}
	t.Cleanup(func() {
		s.close()
		if !t.Failed() {
			for _, problem := range validate(t, site, s.exchanges) {
				t.Error(problem)
			}
		}
	})
	return s
}

// program returns the path of OpenCode's binary.
func program() string {
	platform := "cli-" + runtime.GOOS + "-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1)
	return filepath.Join(nodeModules, "@opencode", platform, "bin", "opencode")
}

// opencode starts "opencode run" against the host.
func (s *fixture) opencode(args ...string) *rig.Process {
	return s.Start(s.Command(program(), append([]string{"run", "--server", s.address}, args...)...))
}

// node starts a script of this folder, from a copy beside a link to the packages.
func node(t *testing.T, site *rig.Site, script string, args ...string) *rig.Process {
	text, err := os.ReadFile(script)
	rig.Must(t, err)
	dir := site.Home
	if err := os.Symlink(nodeModules, filepath.Join(dir, "node_modules")); !errors.Is(err, fs.ErrExist) {
		rig.Must(t, err)
	}
	rig.Must(t, os.WriteFile(filepath.Join(dir, script), text, 0o600))
	return site.Start(site.Command("node", append([]string{filepath.Join(dir, script)}, args...)...))
}
