package server

import (
	"bufio"
	"os/exec"
	"runtime"
	"testing"
)

func TestUsageCountsReapedChildrenOfDescendants(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("usage comes from /proc")
	}
	// The work is in a grandchild that has ended. The two above it only wait.
	cmd := exec.Command("sh", "-c", `( (i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done); echo; read line ); :`)
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	if _, err := bufio.NewReader(stdout).ReadByte(); err != nil {
		t.Error(err)
	}
	if u, ok := treeUsage(cmd.Process.Pid); !ok || u.CPU <= 0 || u.Resident <= 0 || u.Peak < u.Resident {
		t.Errorf("got %+v, %v", u, ok)
	}
	stdin.Close()
	if err := cmd.Wait(); err != nil {
		t.Error(err)
	}
	if u, ok := treeUsage(cmd.Process.Pid); ok {
		t.Errorf("a process that has gone has %+v", u)
	}
}
