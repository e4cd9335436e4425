package supervise

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/driver"
	"github.com/troupe/troupe/internal/port"
)

const (
	// maxDrainListed bounds each list of a drain's report. The log names all that is killed.
	maxDrainListed = 1000
	// maxDrainCommandBytes bounds a command in those lists.
	maxDrainCommandBytes = 200
)

// DrainProgress lists the tools that a drain waits for, and those that it has killed.
func (s *Supervisor) DrainProgress() port.DrainProgress { return s.drainReport.progress() }

// describeRuns puts a session's calls and jobs into the form that an operator sees.
func (c *coordinator) describeRuns(runs []driver.ToolRun) []port.ToolRun {
	var described []port.ToolRun
	for _, run := range runs {
		d := port.ToolRun{Session: c.owner.Session}
		if call := run.Call; call != nil {
			d.Call = call.ID
			d.Tool = call.Tool
			d.Command = gjson.Get(call.Arguments, "command").Str
		} else {
			d.Call = run.Job.Call
			d.Tool = "shell"
			d.Command = run.Job.Command
			d.Background = true
		}
		d.Command = c.secrets().Redact(d.Command)
		if len(d.Command) > maxDrainCommandBytes {
			d.Command = strings.ToValidUTF8(d.Command[:maxDrainCommandBytes], "") + "…"
		}
		described = append(described, d)
	}
	return described
}

// noteKilled names the work that a drain ends, in the log and in its report.
func (s *Supervisor) noteKilled(runs []port.ToolRun) {
	for _, run := range runs {
		message := "killed a running tool, whose outcome is unknown"
		if run.Background {
			message = "ended a background job"
		}
		s.Log.Warn(message, zap.String("session", run.Session), zap.String("call", run.Call), zap.String("tool", run.Tool))
		s.drainReport.addKilled(run)
	}
}

// drainReport collects from the coordinators what a drain waits for, and what it
// has killed. It is safe for concurrent use.
type drainReport struct {
	mu         sync.Mutex
	awaited    map[string][]port.ToolRun // by session
	killed     []port.ToolRun
	moreKilled int
}

// await replaces the calls of a session that the drain waits for.
func (d *drainReport) await(id string, calls []port.ToolRun) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(calls) == 0 {
		delete(d.awaited, id)
		return
	}
	if d.awaited == nil {
		d.awaited = map[string][]port.ToolRun{}
	}
	d.awaited[id] = calls
}

// takeAwaited returns all the calls that the drain waits for, and forgets them.
func (d *drainReport) takeAwaited() []port.ToolRun {
	d.mu.Lock()
	defer d.mu.Unlock()
	calls := d.sortedAwaited()
	clear(d.awaited)
	return calls
}

func (d *drainReport) sortedAwaited() []port.ToolRun {
	calls := slices.Concat(slices.Collect(maps.Values(d.awaited))...)
	slices.SortFunc(calls, func(a, b port.ToolRun) int { return cmp.Compare(a.Session, b.Session) })
	return calls
}

func (d *drainReport) addKilled(run port.ToolRun) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.killed) == maxDrainListed {
		d.moreKilled++
		return
	}
	d.killed = append(d.killed, run)
}

func (d *drainReport) progress() port.DrainProgress {
	d.mu.Lock()
	defer d.mu.Unlock()
	awaited := d.sortedAwaited()
	listed := min(len(awaited), maxDrainListed)
	return port.DrainProgress{
		Running:     append([]port.ToolRun{}, awaited[:listed]...),
		MoreRunning: len(awaited) - listed,
		Killed:      append([]port.ToolRun{}, d.killed...),
		MoreKilled:  d.moreKilled,
	}
}
