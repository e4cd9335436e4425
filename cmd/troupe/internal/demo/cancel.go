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

// stubbornCode is given the command that detaches its child. The sleeps end
// even if everything else fails.
const stubbornCode = `trap '' TERM
exec 3>tether
(DETACH sh -c 'echo $$ >&3; exec sleep 300' &)
echo $$ >&3
exec sleep 300
`

// cancel stops a tool that does all it can to go on.
func (d *demo) cancel(ctx context.Context) error {
	d.heading("2. Cancelled means stopped")
	detach, child := "", "an orphan"
	if _, err := exec.LookPath("setsid"); err == nil {
		detach, child = "setsid", "a setsid orphan"
	}
	dir, err := d.workspace("stubborn", map[string]string{"stubborn.sh": strings.Replace(stubbornCode, "DETACH", detach, 1)})
	if err != nil {
		return err
	}
	tether, err := newTether(dir)
	if err != nil {
		return err
	}
	defer tether.close()
	id, err := d.begin(ctx, dir, stubbornPrompt)
	if err != nil {
		return err
	}
	if err := d.whileBusy(ctx, id, func() bool { return len(tether.pids()) == 2 }); err != nil {
		return err
	}
	d.claim(tether.held(), "A tool is running. It ignores SIGTERM, and has left %s that does too.", child)

	d.say(d.style.Warn("$ troupe session interrupt " + id))
	receipt, err := d.host.Cancel(ctx, id, client.InterruptOptions{})
	// Before anything else: the claim is about the moment of the receipt.
	gone := !tether.held()
	if err != nil {
		return err
	}
	if receipt == nil {
		return errors.New("the interrupt found nothing to stop")
	}
	d.quote(report.Receipt(*receipt))
	d.claim(gone && receipt.Killed >= 2, "When the receipt came, pids %s were gone.", strings.Join(tether.pids(), " and "))
	j, err := d.settled(ctx, id)
	if err != nil {
		return err
	}
	d.claim(j.ended(session.Interrupted) && len(all[session.ToolSettled](j)) == 1, "The journal has one result for the call, and one end for the turn.")
	return nil
}
