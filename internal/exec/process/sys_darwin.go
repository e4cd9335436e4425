package process

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

const sharedClockID = unix.CLOCK_MONOTONIC

func executable() (string, error) { return os.Executable() }

func startInCgroup(*syscall.SysProcAttr, *os.File) {}

func probeCgroup(*os.File) error { return errors.ErrUnsupported }

func labelFile(string) (*os.File, error) { return nil, errors.ErrUnsupported }

// awaitExit returns the exit code of cmd.
func awaitExit(cmd *exec.Cmd) (int, error) {
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return -1, fmt.Errorf("wait for process %d: %w", cmd.Process.Pid, err)
	}
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return signalExit + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}
