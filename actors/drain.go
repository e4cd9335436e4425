package actors

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/port"
)

const (
	// maxDrainListed bounds each list of a drain's report. The log names all that is killed.
	maxDrainListed = 1000
	// maxDrainCommandBytes bounds a command in those lists.
	maxDrainCommandBytes = 200
)

// drain stops the session's work, so that another node or the next start can go on
// with it. A call with effects may run to its end first, until the deadline.
func (c *coordinator) drain() {
	if !c.draining() || c.drained || !c.recovered || c.state == nil || c.state.Next == 0 {
		return
	}
	spare := func(r *runner) bool {
		return !r.asked && (r.kind == calling && r.tree != nil || !c.host.leaving())
	}
	if !c.host.overdue.Load() && c.running(spare) {
		c.host.drainReport.await(c.owner.Session, c.liveCalls())
		return
	}
	c.host.drainReport.await(c.owner.Session, nil)
	c.host.noteKilled(slices.Concat(c.liveCalls(), c.liveJobs()))
	c.signal(true)
}

// liveCalls returns the running call with effects, unless it has been told to stop.
func (c *coordinator) liveCalls() (calls []port.ToolRun) {
	step := c.state.Step()
	live := c.running(func(r *runner) bool { return r.kind == calling && r.tree != nil && !r.asked })
	if step == nil || !live {
		return nil
	}
	for _, call := range step.Calls {
		if call.Marker != "" && !call.Settled {
			calls = append(calls, c.toolRun(call.ID, call.Tool, gjson.Get(call.Arguments, "command").Str))
		}
	}
	return calls
}

// liveJobs returns the background jobs that have not been told to stop.
func (c *coordinator) liveJobs() (jobs []port.ToolRun) {
	for _, job := range c.state.Jobs {
		if c.running(func(r *runner) bool { return r.job == job.ID && r.tree != nil && !r.asked }) {
			run := c.toolRun(job.Call, "shell", job.Command)
			run.Background = true
			jobs = append(jobs, run)
		}
	}
	return jobs
}

func (c *coordinator) toolRun(call, tool, command string) port.ToolRun {
	command = c.host.secrets.Redact(command)
	if len(command) > maxDrainCommandBytes {
		command = strings.ToValidUTF8(command[:maxDrainCommandBytes], "") + "…"
	}
	return port.ToolRun{Session: c.owner.Session, Call: call, Tool: tool, Command: command}
}

// noteKilled names the work that a drain ends, in the log and in its report.
func (h *Host) noteKilled(runs []port.ToolRun) {
	for _, run := range runs {
		message := "killed a running tool, whose outcome is unknown"
		if run.Background {
			message = "ended a background job"
		}
		h.log.Warn(message, zap.String("session", run.Session), zap.String("call", run.Call), zap.String("tool", run.Tool))
		h.drainReport.addKilled(run)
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
		Running: append([]port.ToolRun{}, awaited[:listed]...), MoreRunning: len(awaited) - listed,
		Killed: append([]port.ToolRun{}, d.killed...), MoreKilled: d.moreKilled,
	}
}
