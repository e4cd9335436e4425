//go:build !unix

package child

import (
	"os"
	"os/exec"
	"syscall"
)

// With no process groups and no signals, the server alone is killed.

func isolate(*exec.Cmd) {}

func signal(p *os.Process, _ syscall.Signal) { _ = p.Kill() }
