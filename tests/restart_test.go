//go:build slow

package tests

import (
	"strings"
	"syscall"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestRunRidesThroughARestart(t *testing.T) {
	site := newSite(t)
	site.UseSingleNode("a client of a cluster goes on at another node")
	site.Config["lifecycle"] = rig.Object{"drain": "1h"}
	site.Model.Script(func(r *scripted.Request) scripted.Reply {
		if r.Prompt() == "Build." && r.Step() == 0 {
			return rig.Shell(gated)
		}
		return scripted.Say("Done.")
	})
	host := site.Serve()
	run := site.Troupe("run", "--auto", "Build.")
	site.AwaitFile("effects")
	host.Signal(syscall.SIGTERM)
	rig.Until(t, "the run has heard of the drain", func() bool { return strings.Contains(run.Stderr(), "the server is shutting down") })
	late := site.Troupe("run", "--server", host.URL, "Late.")
	rig.Until(t, "a new run waits", func() bool { return strings.Contains(late.Stderr(), "Waiting for it to come back") })
	late.Kill()
	rig.Until(t, "the usual attempts are used up", func() bool { return run.Ended() || strings.Contains(run.Stderr(), "attempt 6") })
	site.Write("gate", "")
	host.Exits(0)

	site.Serve() // It has another port, which the run finds in the data folder.
	rig.Equal(t, "stdout", run.Exits(0).Stdout(), "Done.\n")
	rig.Equal(t, "the effects", site.Read("effects"), "ran\n")
}
