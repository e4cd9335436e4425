// Package limits bounds the memory and the processes of commands, with version 2 cgroups.
//
// It works on this tree, in which BASE is the cgroup that the host was started in:
//
//	BASE/troupe.self    the host, its keeper and the boxes
//	BASE/GROUP          all commands: the totals, and a low share of the CPU
//	BASE/GROUP/COMMAND  one command
//
// A cgroup that has processes cannot hand controllers down, which is why the first exists.
// The package guarantees that it moves no other program's processes, and that every step
// can be repeated.
package limits

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The config keys, which messages name.
const (
	memoryKey         = "sandbox.memory"
	totalMemoryKey    = "sandbox.total_memory"
	processesKey      = "sandbox.processes"
	totalProcessesKey = "sandbox.total_processes"
)

// The controllers.
const (
	cpu    = "cpu"
	memory = "memory"
	pids   = "pids"
)

// The defaults count threads too, as the kernel does. A large build has a few thousand.
const (
	defaultProcesses      = 8192
	defaultTotalProcesses = 32768
)

// Limits are what the config sets. Zero means no limit on memory, and the default on processes.
type Limits struct {
	// Memory is in bytes, for one command with all that it starts.
	Memory      int `json:"memory,omitempty"`
	TotalMemory int `json:"totalMemory,omitempty"`
	// Processes counts threads too.
	Processes      int `json:"processes,omitempty"`
	TotalProcesses int `json:"totalProcesses,omitempty"`
}

// Keys returns the config keys that are set.
func (l Limits) Keys() []string { return append(l.keysOf(memory), l.keysOf(pids)...) }

// keysOf returns the config keys that are set, and need a controller.
func (l Limits) keysOf(controller string) (keys []string) {
	add := func(needs, key string, value int) {
		if needs == controller && value > 0 {
			keys = append(keys, key)
		}
	}
	add(memory, memoryKey, l.Memory)
	add(memory, totalMemoryKey, l.TotalMemory)
	add(pids, processesKey, l.Processes)
	add(pids, totalProcessesKey, l.TotalProcesses)
	return keys
}

// controllers returns those that l needs. Counting memory slows each start, so it waits to be asked for.
func (l Limits) controllers() []string {
	if len(l.keysOf(memory)) > 0 {
		return []string{cpu, pids, memory}
	}
	return []string{cpu, pids}
}

// unmet returns an error that names the keys which need controller, or nil if none is set.
func (l Limits) unmet(controller string, cause error) error {
	keys := l.keysOf(controller)
	if len(keys) == 0 || cause == nil {
		return nil
	}
	return fmt.Errorf("%s cannot be enforced: %w", strings.Join(keys, " and "), cause)
}

// Check changes nothing. It returns an error if a limit that is set cannot be had beneath the
// cgroup base, which is "" if there is none.
func (l Limits) Check(base string) error {
	return errors.Join(l.unmet(memory, obstacle(base, memory)), l.unmet(pids, obstacle(base, pids)))
}

// CheckDefaults returns why the default limits on processes cannot be had beneath base, if so.
func CheckDefaults(base string) error { return obstacle(base, pids) }

// obstacle returns why base cannot hand a controller down, if so.
func obstacle(base, controller string) error {
	switch {
	case base == "":
		return errors.New("there is no version 2 cgroup")
	case !slices.Contains(read(base, "cgroup.controllers"), controller):
		return fmt.Errorf("the cgroup %s has no %s controller", base, controller)
	case !writable(base):
		return fmt.Errorf("the cgroup %s is read-only; under systemd, set Delegate=yes", base)
	case slices.Contains(read(base, subtreeControl), controller):
		return nil
	case slices.ContainsFunc(read(base, procs), isForeign):
		return fmt.Errorf("the cgroup %s holds other programs; start Troupe in its own, "+
			"as with systemd-run --user --scope -p Delegate=yes", base)
	}
	return nil
}
