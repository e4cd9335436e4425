package tests

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe/troupe/internal/exec/sandbox/sandboxtest"
	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestCommandsEndWhenNoHostComesBack(t *testing.T) {
	for _, reattach := range []string{"0s", "200ms"} {
		t.Run(reattach, func(t *testing.T) {
			site := newSite(t)
			site.UseSingleNode("it kills the group of one host")
			site.Config["lifecycle"] = rig.Object{"reattach": reattach}
			host, s := begin(site, rig.Shell("echo before; "+stubborn))
			awaitSleepers(t, site)
			awaitOutput(t, s, "before\n")
			host.SignalGroup(syscall.SIGKILL)
			host.Wait()
			site.AwaitNoProcesses()
			if left, _ := os.ReadDir(filepath.Join(site.Data, "keeper")); len(left) > 0 {
				t.Errorf("the keeper has left %v", left)
			}
			site.Serve()
			s.Await("unknown")
			rig.Contains(t, lastResult(s).Raw, "unknown", `before\n`)
			rig.Until(t, "the output's file is removed", func() bool {
				left, _ := os.ReadDir(filepath.Join(site.Data, "killed-output"))
				return len(left) == 0
			})
		})
	}
}

func TestAKilledRunLeavesNothing(t *testing.T) {
	site := newSite(t)
	site.Config["lifecycle"] = rig.Object{"reattach": "1h"}
	site.Model.Expect(rig.Shell(stubborn))
	run := site.Troupe("run", "Go.")
	awaitSleepers(t, site)
	run.Kill()
	site.AwaitNoProcesses()
}

func TestAWaitingKeeperHoldsNothingOfItsHostAndIsNotDisturbed(t *testing.T) {
	site := newSite(t)
	site.UseSingleNode("it reads the data folder of one host")
	site.Config["lifecycle"] = rig.Object{"reattach": "1h"}
	site.Model.Expect(rig.Shell(gated+"; echo built; exit 3"), scripted.Say("Done."))
	inherited, hosts, err := os.Pipe()
	rig.Must(t, err)
	defer inherited.Close()
	host := site.ServeInheriting(hosts, hosts, hosts) // The keeper's own take the place of two.
	hosts.Close()
	s := site.NewSession()
	s.Prompt("Go.")
	site.AwaitFile("effects")
	host.SignalGroup(syscall.SIGKILL)
	host.Wait()
	_, err = io.ReadAll(inherited)
	rig.Must(t, err)

	pid, err := os.ReadFile(filepath.Join(site.Data, "keeper", "pid"))
	rig.Must(t, err)
	rig.Equal(t, "the keepers", fmt.Sprint(site.Keepers()), "["+strings.TrimSpace(string(pid))+"]")
	environ, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", site.Keepers()[0]))
	if err != nil || strings.Contains(string(environ), site.Env["OPENCODE_PASSWORD"]) {
		t.Errorf("the keeper's environment has the password: %v", err)
	}

	rig.Contains(t, site.Troupe("session", "list").Exits(0).Stdout(), s.ID)
	site.Troupe("session", "show", s.ID).Exits(0)
	site.Troupe("backup", filepath.Join(site.Home, "backup")).Exits(0)
	site.Write("gate", "")
	host = site.Serve()
	rig.Contains(t, strings.Join(site.Model.Await(2).Results(), ""), "built", "code 3")
	s.Await("idle")
	rig.Equal(t, "the effects", site.Read("effects"), "ran\n")
	host.Stop()
	rig.Equal(t, "the processes after a clean stop", len(site.Processes()), 0)
}

func TestALostKeeperMakesItsCallUnknown(t *testing.T) {
	site := newSite(t)
	site.UseSingleNode("it kills the keeper of one host")
	_, s := begin(site, rig.Shell(stubborn))
	awaitSleepers(t, site)
	rig.Must(t, syscall.Kill(site.Keepers()[0], syscall.SIGKILL))
	s.Await("unknown")
	rig.Equal(t, "sleepers", sleepers(site), 0)

	site.Model.Expect(rig.Shell("echo again"), scripted.Say("Done."))
	s.Prompt("Go on.")
	rig.Contains(t, strings.Join(site.Model.Await(3).Results(), ""), "again")
}

func TestACommandCannotReadItsKeeper(t *testing.T) {
	t.Parallel()
	rig.EachMachine(t, sandboxtest.All, func(t *testing.T, _ sandboxtest.Machine) {
		site := rig.New(t)
		site.UseSingleNode("it names the keeper of one host")
		const script = `; for f in $(cat files); do if (: <$f) 2>/dev/null; then echo opened $f; else echo closed; fi; done`
		begin(site, rig.Shell(gated+script), scripted.Say("Done."))
		site.AwaitFile("effects")
		keeper := fmt.Sprint("/proc/", site.Keepers()[0])
		files := []string{keeper + "/environ", keeper + "/mem", filepath.Join(site.Data, "keeper", "keeper.json")}
		for _, file := range files {
			_, err := os.Stat(file)
			rig.Must(t, err)
		}
		site.Write("files", strings.Join(files, " "))
		site.Write("gate", "")
		result := strings.Join(site.Model.Await(2).Results(), "")
		rig.Equal(t, "the files that are closed in "+result, strings.Count(result, "closed"), len(files))
	})
}

func TestATurnMayGoOnUnaskedAfterItsKeeperIsLost(t *testing.T) {
	site := newKeptSite(t)
	site.Config["recovery"] = rig.Object{"unknown": "continue"}
	_, s := begin(site, rig.Shell(stubborn), scripted.Say("Done."))
	awaitSleepers(t, site)
	killKeeper(t, site)
	rig.Contains(t, results(site, 2), "outcome of this call is unknown")
	rig.Equal(t, "sleepers", sleepers(site), 0)
	s.Await("idle")
}
