package process

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// A table lists processes.
type table struct{}

// list returns the processes that started no earlier than since, except those
// in skip.
func (*table) list(since uint64, skip map[int]bool) ([]proc, error) {
	rows, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	if err != nil {
		return nil, fmt.Errorf("list processes: %w", err)
	}
	var procs []proc
	for i := range rows {
		pid := int(rows[i].Proc.P_pid)
		if pid <= 0 || skip[pid] {
			continue
		}
		if startOf(&rows[i]) >= since {
			procs = append(procs, fromKinfo(&rows[i]))
		}
	}
	return procs, nil
}

func lookup(pid int) (proc, bool) {
	row, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil || int(row.Proc.P_pid) != pid {
		return proc{}, false
	}
	return fromKinfo(row), true
}

func startOf(row *unix.KinfoProc) uint64 { return uint64(row.Proc.P_starttime.Nano()) }

func fromKinfo(row *unix.KinfoProc) proc {
	const zombie = 5 // SZOMB
	pid := int(row.Proc.P_pid)
	session, _ := unix.Getsid(pid) // One that has just gone is in no session.
	return proc{
		identity: identity{pid, startOf(row)},
		parent:   int(row.Eproc.Ppid),
		group:    int(row.Eproc.Pgid),
		session:  session,
		dead:     row.Proc.P_stat == zombie,
	}
}

// readLabels returns text that holds the labels of a process. blank reports
// that it showed no environment, as happens during exec and exit.
func readLabels(pid int) (text string, blank bool) {
	args, err := unix.SysctlRaw("kern.procargs2", pid)
	return labelsIn(args), err != nil
}
