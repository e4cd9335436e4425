package demo

import "syscall"

// hostAttributes keep Ctrl-C from the host, and end it if the demo is killed.
func hostAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}
