//go:build !linux

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

var errNotLinux = errors.New("a sandbox needs Linux")

// Try reports why commands cannot be confined in this way.
func Try(Way, policy.Level) error { return errNotLinux }

type boxes struct{}

func newBoxes(*zap.Logger) *boxes { return &boxes{} }

func (*boxes) start(policy.Policy, Command) (*Process, error) { return nil, errNotLinux }

func (*boxes) dial(context.Context, string, netip.AddrPort) (net.Conn, error) {
	return nil, errNotLinux
}

func (*boxes) close() {}

func startInCgroup(*syscall.SysProcAttr, *os.File) {}

func awaitExit(child *os.Process) (int, error) {
	state, err := child.Wait()
	if err != nil {
		return -1, fmt.Errorf("wait for process %d: %w", child.Pid, err)
	}
	status, _ := state.Sys().(syscall.WaitStatus)
	return exitCode(status), nil
}
