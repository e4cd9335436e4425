package demo

import (
	"context"
	"errors"
	"os/exec"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/cmd/troupe/internal/report"
)

// stubbornCode ignores SIGTERM and starts an orphan. DETACH is replaced with the command
// that detaches the orphan. The sleeps end by themselves if everything else fails.
const stubbornCode = `trap '' TERM
exec 3>alive
(DETACH sh -c 'echo $$ >&3; exec sleep 300' &)
echo $$ >&3
exec sleep 300
`

// cancel stops a tool that resists being stopped.
func (d *demo) cancel(ctx context.Context) error {
	d.heading("2. Cancelled means stopped")
	detach := ""
	child := "an orphan"
	if _, err := exec.LookPath("setsid"); err == nil {
		detach = "setsid"
		child = "a setsid orphan"
	}
	code := strings.Replace(stubbornCode, "DETACH", detach, 1)
	dir, err := d.workspace("stubborn", map[string]string{"stubborn.sh": code})
	if err != nil {
		return err
	}
	pipe, err := newLivenessPipe(dir)
	if err != nil {
		return err
	}
	defer pipe.close()
	id, err := d.begin(ctx, dir, stubbornPrompt)
	if err != nil {
		return err
	}
	if err := d.awaitDuringTurn(ctx, id, func() bool { return len(pipe.pids()) == 2 }); err != nil {
		return err
	}
	d.claim(pipe.held(), "A tool is running. It ignores SIGTERM, and has left %s that does too.", child)

	d.say(d.style.Warn("$ troupe session interrupt " + id))
	receipt, err := d.host.Cancel(ctx, id, client.InterruptOptions{})
	// Look at once: the claim is about the moment when the receipt arrives.
	gone := !pipe.held()
	if err != nil {
		return err
	}
	if receipt == nil {
		return errors.New("the interrupt found nothing to stop")
	}
	d.quote(report.Receipt(*receipt))
	d.claim(gone && receipt.Killed >= 2, "When the receipt came, pids %s were gone.", strings.Join(pipe.pids(), " and "))
	j, err := d.finalJournal(ctx, id)
	if err != nil {
		return err
	}
	d.claim(j.ended(session.Interrupted) && len(eventsOf[session.ToolSettled](j)) == 1,
		"The journal has one result for the call, and one end for the turn.")
	return nil
}
