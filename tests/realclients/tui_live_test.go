//go:build realclients

package realclients

import (
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

// The script prints a line, and then waits for a file of the same number.
const steps = `for n in 1 2 3; do echo "step $n of the build"; until [ -e "go$n" ]; do sleep 0.05; done; done`

func TestTheTerminalUIShowsOutputWhileACommandRuns(t *testing.T) {
	s := newDesk(t)
	s.AskFor()
	s.Write("build.sh", steps)
	s.Model.Expect(rig.Shell("sh build.sh"), scripted.Say("It is built."))
	s.Serve()
	ui := s.terminal()
	ui.shows(home...)
	ui.submit("Build it.")
	ui.shows("step 1 of the build", working)
	s.Write("go1", "")
	ui.shows("step 1 of the build", "step 2 of the build", working)

	// This UI comes late, and has heard no event of the command.
	ui.tmux("new-window", program(), "--server", s.address, "--session", s.OnlySession().ID)
	ui.shows("step 1 of the build", "step 2 of the build", working)
	s.Write("go2", "")
	ui.shows("step 3 of the build", working)
	s.Write("go3", "")
	ui.settles("step 1 of the build", "step 3 of the build", "It is built.")
}
