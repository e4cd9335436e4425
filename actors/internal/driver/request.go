package driver

import (
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// commitRequest takes up the request under way, once nothing is ahead of it.
func (d *Driver) commitRequest() {
	switch request := d.request.(type) {
	case Interrupt:
		d.commit(d.interruptCommand(request), fromRequest)
	case Submit:
		cmd := request.Command
		if answer, ok := cmd.(lifecycle.Answer); ok {
			// A rejection cancels the turn, and must then wait for the title's model call.
			answer.Unjournaled = running[WriteTitle](d)
			cmd = answer
		}
		d.commit(cmd, fromRequest)
	}
}

func (d *Driver) reply(events []session.Event, err error) {
	d.ready.Reply = &Reply{Err: err, State: d.state, Events: events, FoundWork: d.interruptFoundWork}
	d.request = nil
	d.interruptFoundWork = false
}

func (d *Driver) beginInterrupt(in Interrupt) {
	d.request = in
	d.failed = false
	// The backlog is committed first, and what it would start must not start.
	if len(d.backlog) > 0 {
		d.stop(in.All)
	}
}

// interruptCommand tells the lifecycle of the work to join that no event shows.
func (d *Driver) interruptCommand(in Interrupt) lifecycle.Interrupt {
	preparing := d.anyRunner(func(r *runner) bool { return is[Prepare](r) && r.ID != in.Spare })
	titling := running[WriteTitle](d) && d.state.Phase().Busy()
	cmd := lifecycle.Interrupt{
		Resume:      in.Resume,
		Drop:        in.Drop,
		All:         in.All,
		By:          in.By,
		Unjournaled: d.join != nil || preparing || titling,
	}
	d.interruptFoundWork = cmd.Interrupts(d.state)
	return cmd
}

// interruptUnjournaled stops the work although the journal has failed, and leaves the
// command in the backlog. Unlike other requests, it must happen in the end.
func (d *Driver) interruptUnjournaled(in Interrupt) {
	d.stop(in.All)
	var cmd lifecycle.Command = d.interruptCommand(in)
	// Equal interrupts are queued once, which bounds the backlog.
	if !slices.Contains(d.backlog, cmd) {
		d.backlog = append(d.backlog, cmd)
	}
}

// spared returns the runner that the interrupt under way must not stop, or 0.
func (d *Driver) spared() RunnerID {
	interrupt, _ := d.request.(Interrupt)
	return interrupt.Spare
}
