package keeper

import (
	"errors"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/uuid"

	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/process"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/exec/sandbox/sandboxtest"
)

func TestACommandWhoseBoxDiesUnderItsStartIsLostAndEnded(t *testing.T) {
	sandboxtest.Each(t, sandboxtest.WithNamespaces, func(t *testing.T, _ sandboxtest.Machine) {
		c := newClient(t, Options{})
		atHost := policy.Policy{Level: policy.Host}
		first := start(t, c, "echo $PPID", func(c *exec.Command) { c.Sandbox = atHost })
		_, err := first.root.Wait(bounded(t))
		must(t, err)
		box, err := strconv.Atoi(strings.TrimSpace(first.output.String()))
		must(t, err)

		program := sandboxtest.NewHungProgram(t, "exec sleep 120")
		marker := uuid.NewString()
		failed := make(chan error)
		go func() {
			_, err := c.Tree(marker).Start(exec.Command{Argv: []string{program.Name()}, Durable: true, Sandbox: atHost})
			failed <- err
		}()
		root, _ := process.Identify(program.AwaitExec())
		must(t, syscall.Kill(box, syscall.SIGKILL))
		program.Close()
		if err := <-failed; !errors.Is(err, exec.ErrLost) {
			t.Errorf("Start: %v", err)
		}
		awaitEnd(t, root)
		if stateOf(t, c, marker) == exec.Reserved {
			t.Error("a later host would run the command again")
		}
	})
}
