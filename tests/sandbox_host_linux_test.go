package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/exec/sandbox/sandboxtest"
	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

// The same command runs at the default level and at off, which shows that it is the sandbox that refuses.
func TestTheDefaultLevelHidesOnlyTheHost(t *testing.T) {
	t.Parallel()
	rig.EachMachine(t, sandboxtest.All, func(t *testing.T, _ sandboxtest.Machine) {
		site := rig.New(t)
		site.UseSingleNode("it names the host's pid and data folder")
		keyFile := filepath.Join(site.Home, "key")
		rig.Must(t, os.WriteFile(keyFile+"-file", []byte("provider-key-0123456789"), 0o600))
		rig.Must(t, os.Symlink("key-file", keyFile))
		site.Config["providers"].(rig.Object)["test"].(rig.Object)["settings"].(rig.Object)["apiKey"] = "{file:" + keyFile + "}"
		site.AllowAll()
		site.Write("try.sh", `try() { name=$1; shift; if sh -c "$*" >/dev/null 2>&1; then printf '%s ' $name; fi; }
			config=$XDG_CONFIG_HOME/troupe data=$XDG_DATA_HOME/troupe
			try home 'echo x > ~/file && cat ~/file'
			try new-program 'mkdir ~/new && cp /bin/sh ~/new && ~/new/sh -c true && rm -r ~/new'
			try pids kill -0 $1
			try environ cat /proc/$1/environ
			try memory ": < /proc/$1/mem"
			try key cat ~/key
			try change-link ln -sf key-file ~/key
			try config cat $config/troupe.json
			try proc-root cat /proc/$1/root$config/troupe.json
			try data cat $data/journal/WITNESS
			try change-config ": >> $config/troupe.json"
			try new-config "touch $config/troupe.jsonc && rm $config/troupe.jsonc"
			try change-data touch $data/new
			echo end`)
		for i, want := range []string{
			"home new-program pids end",
			"home new-program pids environ memory key change-link config proc-root data change-config new-config change-data end",
		} {
			host := site.Serve()
			site.Model.Expect(rig.Shell(fmt.Sprint("sh try.sh ", host.PID())), scripted.Say("Done."))
			s := site.NewSession()
			s.Prompt("Try.")
			s.AwaitHistory("user: Try. | shell completed | Done. | succeeded")
			rig.Equal(t, "what works", strings.TrimSpace(site.Model.Await(2*i + 2).Results()[0]), want)
			host.Stop()
			site.Config["sandbox"] = rig.Object{"level": "off"}
		}
	})
}

func TestALevelThatCannotBeHadStopsStartUp(t *testing.T) {
	t.Parallel()
	rig.EachMachine(t, []sandboxtest.Machine{{NoNamespaces: true, NoLandlock: true}}, func(t *testing.T, _ sandboxtest.Machine) {
		site := rig.New(t)
		site.UseSingleNode("no node could start")
		cause := []string{"at the level host", "namespaces: a seccomp filter", "Landlock: ", `"sandbox": {"level": "off"}`}
		rig.Contains(t, site.Troupe("serve", "--port=0").Exits(1).Stderr(), cause...)
		rig.Contains(t, site.Troupe("run", "Go.").Exits(1).Stderr(), cause...)
		rig.Contains(t, site.Troupe("doctor").Exits(1).Stdout(), cause...)

		site.Config["sandbox"] = rig.Object{"level": "off"}
		site.Model.Expect(rig.Shell("true"), scripted.Say("Done."))
		site.Troupe("run", "Go.").Exits(0)
		rig.Contains(t, site.Troupe("doctor").Exits(0).Stdout(), "sandbox.level is off")

		site.Config["sandbox"] = rig.Object{"level": "workspace"}
		rig.Contains(t, site.Troupe("serve", "--port=0").Exits(1).Stderr(), "at the level workspace")
		site.Troupe("session", "list").Exits(0) // It runs nothing.
	})
}

func TestDoctorNamesTheWayOfConfining(t *testing.T) {
	t.Parallel()
	rig.EachMachine(t, []sandboxtest.Machine{{}, {NoNamespaces: true}}, func(t *testing.T, m sandboxtest.Machine) {
		way := "namespaces"
		if m.NoNamespaces {
			way = "Landlock"
		}
		rig.Contains(t, rig.New(t).Troupe("doctor").Exits(0).Stdout(),
			"sandbox.level is host, with "+way, "the level workspace would work, with "+way)
	})
}
