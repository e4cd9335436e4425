package sandbox

import (
	"os"
	"syscall"

	"github.com/troupe/troupe/internal/exec/sandbox/box"
)

// startInCgroup makes a child start inside the cgroup, so that it cannot fork before it is moved there.
func startInCgroup(attr *syscall.SysProcAttr, cgroup *os.File) {
	if cgroup != nil {
		attr.UseCgroupFD = true
		attr.CgroupFD = int(cgroup.Fd())
	}
}

func awaitExit(child *os.Process) (int, error) {
	status, err := box.AwaitExit(child.Pid)
	if err != nil {
		return -1, err
	}
	return exitCode(status), nil
}
