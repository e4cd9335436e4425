//go:build slow

package sandbox

import (
	"testing"

	"github.com/troupe/troupe/internal/exec/sandbox/sandboxtest"
)

func TestAHungStartHoldsUpNoOtherCommand(t *testing.T) {
	withNamespaces(t, asRoot, func(t *testing.T, s *site) {
		first := s.box()
		running := s.start("read go; exit 7")
		program := sandboxtest.NewHungProgram(t, "echo late")
		late := make(chan string)
		go func() {
			defer close(late)
			if sh, err := s.try(Command{Path: program.Name(), Argv: []string{"hung"}}); err == nil {
				out, _ := sh.finish(t)
				late <- out
			}
		}()
		program.AwaitExec()
		if _, exit := running.finish(t); exit != 7 {
			t.Errorf("a command that was running: exit code %d", exit)
		}
		if s.box() == first {
			t.Error("the box has forked while it hung")
		}
		program.Close()
		if out := <-late; out != "late" {
			t.Errorf("the hung command printed %q", out)
		}
		until(t, "the stalled box has ended", func() bool { return ended(first) })
	})
}
