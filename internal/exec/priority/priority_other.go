//go:build !linux

package priority

import (
	"os"
	"syscall"
)

// Start is [os.StartProcess] for a program that yields to this one.
func Start(path string, argv []string, attr *os.ProcAttr) (*os.Process, error) {
	child, err := os.StartProcess(path, argv, attr)
	if err == nil {
		own, _ := syscall.Getpriority(syscall.PRIO_PROCESS, 0)
		_ = syscall.Setpriority(syscall.PRIO_PROCESS, child.Pid, min(own+niceStep, maxNice)) // It may have ended.
	}
	return child, err
}

// LowerSession does nothing, since only Linux schedules by session.
func LowerSession(int) {}
