//go:build !linux

package demo

import "syscall"

// hostAttributes keep Ctrl-C from the host.
func hostAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
