package limits

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// A fakeTree is plain files in the shape of a delegated cgroup, since few test machines have
// one with controllers. A file keeps every line that is written to it.
type fakeTree struct {
	*testing.T
	base string
}

var self = strconv.Itoa(os.Getpid())

func newFakeTree(t *testing.T) fakeTree {
	f := fakeTree{t, t.TempDir()}
	for _, dir := range []string{".", leaf, "all", "all/old", "all/new"} {
		for name := range strings.FieldsSeq(`cgroup.procs cgroup.subtree_control cpu.weight pids.max
			memory.max memory.swap.max memory.oom.group`) {
			f.set(dir+"/"+name, "")
		}
	}
	f.set("cgroup.controllers", "cpu io memory pids")
	f.set(procs, self)
	f.set("pids.max", "4000")
	return f
}

func (f fakeTree) set(name, text string) {
	f.Helper()
	path := filepath.Join(f.base, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		f.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		f.Fatal(err)
	}
}

func (f fakeTree) has(files map[string]string) {
	f.Helper()
	for name, want := range files {
		if got := strings.Join(read(f.base, name), " "); got != want {
			f.Errorf("%s has %q, want %q", name, got, want)
		}
	}
}

func (f fakeTree) apply(l Limits) *Group {
	f.Helper()
	g, err := l.Apply(filepath.Join(f.base, "all"))
	if err != nil {
		f.Fatal(err)
	}
	return g
}

func TestTheDefaultsLimitProcessesAndLeaveMemoryAlone(t *testing.T) {
	f := newFakeTree(t)
	g := f.apply(Limits{})
	f.has(map[string]string{
		leaf + "/" + procs:      self + " " + self, // once for each controller, since a fake file does not empty
		subtreeControl:          "+cpu +pids",
		"all/" + subtreeControl: "+pids",
		"all/cpu.weight":        "50",
		"all/pids.max":          "3000",
		"all/old/pids.max":      "8192",
		"all/old/memory.max":    "",
	})
	g.Release()
	f.has(map[string]string{subtreeControl: "+cpu +pids -cpu -memory -pids", "all/" + subtreeControl: "+pids -cpu -memory -pids"})
	if got := Base(filepath.Join(f.base, leaf)); got != f.base {
		t.Errorf("the base of the leaf is %s", got)
	}
}

func TestAnUpgradedHostChangesTheLimitsOfRunningCommands(t *testing.T) {
	f := newFakeTree(t)
	f.set(procs, "")
	f.set(subtreeControl, "cpu memory pids")
	f.apply(Limits{Memory: 1 << 30, Processes: 100, TotalProcesses: 200})
	f.has(map[string]string{
		subtreeControl:             "cpu memory pids",
		"all/memory.max":           "max",
		"all/pids.max":             "200",
		"all/old/pids.max":         "100",
		"all/old/memory.max":       "1073741824",
		"all/old/memory.swap.max":  "0",
		"all/old/memory.oom.group": "1",
	})
	f.set("all/"+subtreeControl, "memory pids\n")
	f.apply(Limits{})
	f.has(map[string]string{"all/" + subtreeControl: "memory pids +pids -memory"})
}

func TestALimitThatCannotBeHadIsNamed(t *testing.T) {
	for want, spoil := range map[string]func(fakeTree){
		"no memory controller": func(f fakeTree) { f.set("cgroup.controllers", "io") },
		"holds other programs": func(f fakeTree) { f.set(procs, self+"\n"+strconv.Itoa(os.Getppid())) },
	} {
		f := newFakeTree(t)
		l := Limits{Memory: 1 << 30}
		if err := l.Check(f.base); err != nil {
			t.Fatal(err)
		}
		spoil(f)
		_, applyErr := l.Apply(filepath.Join(f.base, "all"))
		for _, err := range []error{l.Check(f.base), applyErr} {
			if err == nil || !strings.HasPrefix(err.Error(), "sandbox.memory cannot") || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		f.apply(Limits{}) // A default that cannot be had is no error.
		f.has(map[string]string{leaf + "/" + procs: "", subtreeControl: "", "all/old/pids.max": ""})
	}
}

func TestACommandIsToldWhichLimitItReached(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"":                                  {"new/memory.events": "max 9\noom 0\noom_kill 0", "new/pids.events": "max 0"},
		"64 MiB of memory (sandbox.memory)": {"new/memory.events": "oom 1\noom_kill 2"},
		"(sandbox.total_memory)":            {"new/memory.events": "oom 0\noom_kill 1", "memory.events.local": "oom 4"},
		"the machine ran out":               {"new/memory.events": "oom 0\noom_kill 1"},
		"(sandbox.processes)":               {"new/pids.events": "max 3", "new/pids.peak": "10"},
		"be started, because all commands":  {"new/pids.events": "max 3", "new/pids.peak": "4"},
		"(sandbox.total_processes)":         {"pids.events.local": "max 6"},
	} {
		f := newFakeTree(t)
		f.set("all/memory.events.local", "oom 3")
		f.set("all/pids.events.local", "max 5")
		c, err := f.apply(Limits{Memory: 64 << 20, TotalMemory: 1 << 30, Processes: 10}).Limit(filepath.Join(f.base, "all/new"))
		if err != nil {
			t.Fatal(err)
		}
		for name, text := range files {
			f.set("all/"+name, text)
		}
		if got := c.Reached(); !strings.Contains(got, want) || (want == "") != (got == "") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
