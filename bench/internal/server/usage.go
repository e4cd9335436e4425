package server

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"time"
)

// clockTick is the unit of the times in /proc, on every Linux that Go supports.
const clockTick = 10 * time.Millisecond

// Usage is the sum over a server and its live descendants.
type Usage struct {
	// CPU includes the children that they have reaped.
	CPU time.Duration
	// Resident and Peak are bytes of memory.
	Resident, Peak int64
}

// Usage reports false where there is no /proc.
func (p *Process) Usage() (Usage, bool) { return treeUsage(p.cmd.Process.Pid) }

func treeUsage(root int) (u Usage, ok bool) {
	entries, _ := os.ReadDir("/proc") // Without it the root is not found.
	cpu := map[int]time.Duration{}
	children := map[int][]int{}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if parent, used, ok := readStat(pid); ok {
			cpu[pid] = used
			children[parent] = append(children[parent], pid)
		}
	}
	if _, ok := cpu[root]; !ok {
		return u, false
	}
	for queue := []int{root}; len(queue) > 0; queue = queue[1:] {
		pid := queue[0]
		status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status") // An exited process counts as 0.
		u.CPU += cpu[pid]
		u.Resident += statusBytes(status, "VmRSS:")
		u.Peak += statusBytes(status, "VmHWM:")
		queue = append(queue, children[pid]...)
	}
	return u, true
}

func readStat(pid int) (parent int, cpu time.Duration, ok bool) {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// Field indexes, counted from after the process's name, which may itself hold spaces.
	const ppid, utime, cstime = 1, 11, 14
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= cstime {
		return 0, 0, false
	}
	for _, field := range fields[utime : cstime+1] {
		ticks, _ := strconv.ParseInt(field, 10, 64)
		cpu += time.Duration(ticks) * clockTick
	}
	parent, err := strconv.Atoi(fields[ppid])
	return parent, cpu, err == nil
}

func statusBytes(status []byte, key string) int64 {
	_, rest, _ := bytes.Cut(status, []byte("\n"+key))
	number, _, _ := bytes.Cut(rest, []byte("kB"))
	kib, _ := strconv.ParseInt(string(bytes.TrimSpace(number)), 10, 64)
	return kib << 10
}
