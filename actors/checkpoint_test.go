package actors

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

// gatedWrite changes the file "a" only once the file "gate" exists.
const gatedWrite = "echo ran >> effects; until [ -e gate ]; do sleep 0.02; done; printf 1 >a"

// endAtSettlement makes a call's result the last that this host's journal takes, so that no later
// checkpoint can stand in for the call's own.
func (w *managedWorld) endAtSettlement() (settled func() bool) {
	var ended, synced atomic.Bool
	w.faults.onAppend(func(c *persistence.Commit, write func() error) error {
		if ended.Load() {
			return errInjected
		}
		if !holds(c, session.ToolSettled{}) {
			return write()
		}
		ended.Store(true)
		defer synced.Store(true)
		return write()
	})
	return synced.Load
}

// wantSaved checks that the chat's one call has succeeded, and that its change to "a" outlasts the disk.
func (w *managedWorld) wantSaved(c chat) {
	w.t.Helper()
	w.failOver()
	w.wantFile(w.dir, "a", "1")
	results := only[session.ToolSettled](c.wait().log())
	equal(w.t, len(results), 1)
	equal(w.t, results[0].Result.Failure, nil)
}

func TestACommandThatIsReattachedAfterACrashIsSettledWithItsCheckpoint(t *testing.T) {
	w := startManaged(t, script{"go": calls(shell(gatedWrite))}, reattaching)
	c := w.chat().prompt("go")
	w.eventually("the command's start", func() bool { return w.timesRun() == 1 })
	// A host whose journal takes nothing more, and which leaves its trees, is as good as killed.
	w.faults.onAppend(refuseAll)
	w.handOver()
	w.eventually("the reattach", func() bool { return len(only[session.Recovered](c.log())) == 1 })
	equal(t, only[session.Recovered](c.log()), []session.Recovered{{Crash: true, Reattached: true, Running: true}})
	settled := w.endAtSettlement()
	w.openGate()
	w.eventually("the call's result", settled)
	w.wantSaved(c)
}

func TestACommandThatEndsDuringADrainIsSettledWithItsCheckpoint(t *testing.T) {
	w := startManaged(t, script{"go": calls(shell(gatedWrite))})
	c := w.chat().prompt("go")
	w.eventually("the command's start", func() bool { return w.timesRun() == 1 })
	settled := w.endAtSettlement()
	patience, giveUp := context.WithCancel(w.ctx)
	closed := inBackground(func() error { return w.Close(patience) })
	<-w.Closing()
	w.openGate()
	w.eventually("the call's result", settled)
	giveUp()
	_ = closed() // The journal has refused the rest of the drain.
	w.wantSaved(c)
}

func TestAToolFromOutsideIsSettledWithItsCheckpoint(t *testing.T) {
	for _, name := range []string{"custom", "server_ping"} {
		t.Run(name, func(t *testing.T) {
			var root atomic.Pointer[string]
			write := func() error { return os.WriteFile(filepath.Join(*root.Load(), "a"), []byte("1"), 0o644) }
			custom := Tool{Name: "custom", Run: func(context.Context, ToolCall) (string, error) { return "written", write() }}
			server := newToolServer(t)
			server.onPing.Store(&write)
			servers := fmt.Sprintf(`"mcp":{"servers":{"server":{"type":"remote","url":%q}}}`, server.URL)
			w := startManaged(t, script{"go": calls(use(name))}, withTools(custom), configured(servers))
			root.Store(new(w.root()))
			c := w.chat()
			settled := w.endAtSettlement()
			c.prompt("go")
			w.eventually("the call's result", settled)
			w.wantSaved(c)
		})
	}
}
