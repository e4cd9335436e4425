package tests

import (
	"fmt"
	"net/http"
	"syscall"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestACancelEndsAStubbornTree(t *testing.T) {
	rig.NeedLinux(t)
	site := newSite(t)
	site.Config["lifecycle"] = rig.Object{"grace": 100}
	_, s := begin(site, rig.Shell(stubborn), scripted.Say("Done."))
	awaitSleepers(t, site)
	s.Call(http.StatusOK, "POST", "/interrupt", nil)
	site.Call(http.StatusNoContent, "POST", "/api/experimental/session/"+s.ID+"/wait", nil)
	rig.Equal(t, "sleepers once the session is idle", sleepers(site), 0)
	if receipt := s.Status().Get("receipt"); receipt.Get("killed").Int() < 3 {
		t.Errorf("the receipt misses processes that needed SIGKILL: %s", receipt.Raw)
	}
	s.Prompt("Again.")
	s.AwaitHistory("user: Go. | shell error | interrupted | user: Again. | Done. | succeeded")
}

func TestAKillWithNoRestartLeavesNoOrphans(t *testing.T) {
	rig.NeedLinux(t)
	for name, signal := range map[string]func(*rig.Process, syscall.Signal){
		"host":  (*rig.Process).Signal,
		"group": (*rig.Process).SignalGroup,
	} {
		t.Run(name, func(t *testing.T) {
			site := newSite(t)
			site.Config["lifecycle"] = rig.Object{"reattach": "50ms"}
			host, _ := begin(site, rig.Shell(stubborn))
			awaitSleepers(t, site)
			signal(host.Process, syscall.SIGKILL)
			site.AwaitNoProcesses()
		})
	}
}

func awaitReadiness(t *testing.T, site *rig.Site, status int) {
	t.Helper()
	rig.Until(t, fmt.Sprint("/readyz answers ", status), func() bool {
		reply, err := site.Try("GET", "/readyz", nil)
		rig.Must(t, err)
		return reply.Status == status
	})
}

func TestADrainFinishesTheToolAndTheNextHostGoesOn(t *testing.T) {
	site := newSite(t)
	site.Config["lifecycle"] = rig.Object{"drain": "1h"}
	host, s := begin(site, scripted.Run(
		scripted.Use("shell", rig.Object{"command": gated}),
		scripted.Use("shell", rig.Object{"command": "echo second >> effects"}),
	))
	site.AwaitFile("effects")
	host.Signal(syscall.SIGTERM)
	awaitReadiness(t, site, http.StatusServiceUnavailable)
	s.Call(http.StatusServiceUnavailable, "POST", "/prompt", rig.Object{"text": "Refused."})
	site.Write("gate", "")
	host.Exits(0)
	rig.Equal(t, "the effects after the drain", site.Read("effects"), "ran\n")

	site.Model.Expect(scripted.Say("Done."))
	site.Serve()
	s.AwaitHistory("user: Go. | shell completed | shell completed | Done. | succeeded")
	rig.Equal(t, "the effects", site.Read("effects"), "ran\nsecond\n")
}

func TestADrainIsNoCrash(t *testing.T) {
	site := newSite(t)
	host, s := begin(site, rig.Stall(""), rig.Stall(""), rig.Stall(""), scripted.Say("Done."))
	for drain := 1; drain <= 3; drain++ {
		site.Model.Await(drain)
		host.Stop()
		host = site.Serve()
	}
	s.AwaitHistory("user: Go. | Done. | succeeded")
}

func TestAToolThatOutlastsTheDrainIsUnknown(t *testing.T) {
	rig.NeedLinux(t)
	for name, drain := range map[string]string{"deadline": "50ms", "second signal": "1h"} {
		t.Run(name, func(t *testing.T) {
			site := newSite(t)
			site.Config["lifecycle"] = rig.Object{"drain": drain}
			host, s := begin(site, rig.Shell(stubborn))
			awaitSleepers(t, site)
			host.Signal(syscall.SIGTERM)
			if name == "second signal" {
				awaitReadiness(t, site, http.StatusServiceUnavailable)
				host.Signal(syscall.SIGTERM)
			}
			host.Exits(0)
			rig.Equal(t, "sleepers", sleepers(site), 0)
			site.Serve()
			s.Await("unknown")
		})
	}
}
