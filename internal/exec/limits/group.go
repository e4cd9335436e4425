package limits

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// commandsWeight is the share of a busy CPU that all commands have together. The host's is 100.
const commandsWeight = "50"

// A Group is the cgroup of all a host's commands, as [Limits.Apply] has set it up. It never
// changes. A nil Group limits nothing.
type Group struct {
	dir    string
	limits Limits // with the defaults filled in
	// memory and pids say which controllers the commands have.
	memory, pids bool
}

// Apply sets up the cgroup dir for commands, and limits those that are in it already. It does
// what it can. The error names the limits that are set and cannot be had.
func (l Limits) Apply(dir string) (*Group, error) {
	base := filepath.Dir(dir)
	g := &Group{dir: dir, limits: l}
	g.limits.Processes = cmp.Or(l.Processes, defaultProcesses)
	g.limits.TotalProcesses = cmp.Or(l.TotalProcesses, totalProcesses(base))
	var errs []error
	for _, controller := range l.controllers() {
		err := handDown(base, controller)
		if err == nil {
			err = g.enable(controller)
		}
		errs = append(errs, l.unmet(controller, err))
	}
	if !g.memory && slices.Contains(read(dir, subtreeControl), memory) {
		// The last host's config had a limit on memory.
		errs = append(errs, writeLimit(dir, "memory.max", 0), write(dir, subtreeControl, "-"+memory))
	}
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if e.IsDir() {
			_, _ = g.Limit(filepath.Join(dir, e.Name())) // The command may just have ended.
		}
	}
	return g, errors.Join(errs...)
}

// totalProcesses leaves a quarter of what base may have to the host, which dies if it cannot start a thread.
func totalProcesses(base string) int {
	most := []int{number("/proc/sys/kernel", "pid_max"), number("/proc/sys/kernel", "threads-max")}
	for dir := base; len(read(dir, "cgroup.controllers")) > 0 && dir != "/"; dir = filepath.Dir(dir) {
		most = append(most, number(dir, "pids.max"))
	}
	total := defaultTotalProcesses
	for _, n := range most {
		if n > 0 {
			total = min(total, n-n/4)
		}
	}
	return total
}

// enable sets a controller's total, and hands it down to the commands.
func (g *Group) enable(controller string) (err error) {
	switch controller {
	case cpu:
		return write(g.dir, "cpu.weight", commandsWeight)
	case pids:
		err = errors.Join(writeLimit(g.dir, "pids.max", g.limits.TotalProcesses), write(g.dir, subtreeControl, "+"+pids))
		g.pids = err == nil
	case memory:
		err = errors.Join(limitMemory(g.dir, g.limits.TotalMemory), write(g.dir, subtreeControl, "+"+memory))
		g.memory = err == nil
	}
	return err
}

func limitMemory(dir string, bytes int) error {
	swap := "max"
	if bytes > 0 {
		swap = "0" // Otherwise a command at its limit would go on in swap.
	}
	_ = write(dir, "memory.swap.max", swap) // A kernel may lack swap.
	return writeLimit(dir, "memory.max", bytes)
}

// Release takes the controllers back, so that the next host can be started in the base
// cgroup. The limits lapse until the next Apply.
func (g *Group) Release() {
	if g == nil {
		return
	}
	base := filepath.Dir(g.dir)
	if _, err := os.Stat(filepath.Join(base, leaf)); err != nil {
		return // We have handed nothing down.
	}
	for _, dir := range []string{g.dir, base} {
		for _, controller := range []string{cpu, memory, pids} {
			_ = write(dir, subtreeControl, "-"+controller) // This fails while another host's group needs it.
		}
	}
}

// A Command is the cgroup of one command. A nil Command has no limits.
type Command struct {
	group *Group
	dir   string
	// These count how often the group had reached its totals when the command began.
	outOfMemory, outOfProcesses int
}

// Limit sets the limits of the command whose cgroup is dir.
func (g *Group) Limit(dir string) (*Command, error) {
	if g == nil || (!g.pids && !g.memory) {
		return nil, nil
	}
	c := &Command{group: g, dir: dir}
	var errs []error
	if g.pids {
		c.outOfProcesses = g.timesOutOfProcesses()
		errs = append(errs, writeLimit(dir, "pids.max", g.limits.Processes))
	}
	if g.memory {
		c.outOfMemory = g.timesOutOfMemory()
		// Half a command is of no use, so the kernel is to end all of it.
		errs = append(errs, limitMemory(dir, g.limits.Memory), write(dir, "memory.oom.group", "1"))
	}
	return c, errors.Join(errs...)
}

func (g *Group) timesOutOfMemory() int    { return count(g.dir, "memory.events.local", "oom") }
func (g *Group) timesOutOfProcesses() int { return count(g.dir, "pids.events.local", "max") }

// Reached returns a line for each limit that the command has run into, with its key.
func (c *Command) Reached() string {
	if c == nil {
		return ""
	}
	return c.reachedMemory() + c.reachedProcesses()
}

func (c *Command) reachedMemory() string {
	const format = "The command was killed, because %s of %.0f MiB of memory (%s).\n"
	l := c.group.limits
	switch {
	case !c.group.memory || count(c.dir, "memory.events", "oom_kill") == 0:
		return ""
	case count(c.dir, "memory.events", "oom") > 0:
		return fmt.Sprintf(format, "it reached its limit", float64(l.Memory)/(1<<20), memoryKey)
	case c.group.timesOutOfMemory() > c.outOfMemory:
		return fmt.Sprintf(format, "all commands together reached their limit", float64(l.TotalMemory)/(1<<20), totalMemoryKey)
	}
	return "The command was killed, because the machine ran out of memory.\n"
}

func (c *Command) reachedProcesses() string {
	if !c.group.pids {
		return ""
	}
	const format = "A process could not be started, because %s of %d processes and threads (%s).\n"
	l := c.group.limits
	// Newer kernels count a refusal where the limit is, and older ones where the fork was.
	refused := count(c.dir, "pids.events", "max") > 0
	peak := number(c.dir, "pids.peak")
	switch {
	case refused && (peak == 0 || peak >= l.Processes):
		return fmt.Sprintf(format, "the command reached its limit", l.Processes, processesKey)
	case refused:
		return fmt.Sprintf(format, "all commands together reached their limit", l.TotalProcesses, totalProcessesKey)
	case c.group.timesOutOfProcesses() > c.outOfProcesses:
		return fmt.Sprintf("While the command ran, all commands together reached their limit of %d processes and threads (%s).\n",
			l.TotalProcesses, totalProcessesKey)
	}
	return ""
}
