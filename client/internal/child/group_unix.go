//go:build unix

package child

import (
	"os"
	"os/exec"
	"syscall"
)

func isolate(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

func signal(p *os.Process, sig syscall.Signal) {
	_ = syscall.Kill(-p.Pid, sig) // It fails only if all have gone.
}
