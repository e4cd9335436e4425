package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/port"
)

// maxRunningShown bounds the tools in one report of progress.
const maxRunningShown = 10

// Draining says what a node's drain is waiting for. elapsed is how long it has taken so far.
func Draining(st port.DrainStatus, elapsed time.Duration) string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s is draining (%v). ", st.Address, elapsed.Round(time.Second))
	running := len(st.Running) + st.MoreRunning
	if running == 0 {
		fmt.Fprintf(&b, "Busy sessions still to hand over: %d.\n", st.Sessions)
		return term.Clean(b.String())
	}
	fmt.Fprintf(&b, "Running tools that it waits for: %d.\n", running)
	for _, run := range st.Running[:min(len(st.Running), maxRunningShown)] {
		fmt.Fprintf(&b, "  %s\n", toolRun(run))
	}
	return term.Clean(b.String())
}

// Drained says that a node is drained, and lists what the drain killed or could not save.
func Drained(st port.DrainStatus) string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s is drained.\n", st.Address)
	inDoubt := false
	for _, run := range st.Killed {
		if run.Background {
			fmt.Fprintf(&b, "Ended a background job: %s\n", toolRun(run))
			continue
		}
		inDoubt = true
		fmt.Fprintf(&b, "Killed a running tool: %s\n", toolRun(run))
	}
	if st.MoreKilled > 0 {
		fmt.Fprintf(&b, "The node's log names %d more.\n", st.MoreKilled)
	}
	if inDoubt {
		b.WriteString("A killed tool may have done part of its work. `troupe session show SESSION` says how to go on.\n")
	}
	for _, cause := range st.Unsaved {
		fmt.Fprintf(&b, "Left without its last checkpoint: %s\n", cause)
	}
	if len(st.Unsaved) > 0 {
		b.WriteString("The latest changes there are only on this node's disk. Copy what you need before you give that up.\n")
	}
	return term.Clean(b.String())
}

func toolRun(run port.ToolRun) string {
	return strings.TrimSpace(fmt.Sprintf("%s  %s  %s", run.Session, run.Tool, term.Line(run.Command, lineWidth)))
}
