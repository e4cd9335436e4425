package process

import (
	"bytes"
	"errors"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/uuid"

	"github.com/troupe/troupe/internal/exec/sandbox"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/exec/sandbox/sandboxtest"
)

func TestStopEndsACommandWhoseBoxDiedBeforeItReported(t *testing.T) {
	sandboxtest.Each(t, sandboxtest.WithNamespaces, func(t *testing.T, _ sandboxtest.Machine) {
		m, dir := newManager(t, Options{}), t.TempDir()
		var out bytes.Buffer
		c := sh(dir, "echo $PPID", &out)
		c.Sandbox.Level = policy.Host
		_, first := start(t, m, c)
		_, err := first.Wait(bounded(t))
		must(t, err)
		box, err := strconv.Atoi(strings.TrimSpace(out.String()))
		must(t, err)

		program := sandboxtest.NewHungProgram(t, stay)
		c.Argv = []string{program.Name()}
		tree := m.Tree(uuid.NewString())
		failed := make(chan error)
		go func() {
			_, err := tree.Start(c)
			failed <- err
		}()
		program.AwaitExec()
		must(t, syscall.Kill(box, syscall.SIGKILL))
		program.Close()
		if err := <-failed; !errors.Is(err, sandbox.ErrLost) {
			t.Errorf("Start: %v", err)
		}
		left := recorded(t, dir, 1)
		tree.Stop()
		if anyRunning(left) {
			t.Error("the command is still running")
			left[0].signal(syscall.SIGKILL)
		}
	})
}
