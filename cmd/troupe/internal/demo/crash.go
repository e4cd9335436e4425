package demo

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/internal/base/term"
)

const (
	deployCode = `echo deployed >>deploys.log
exec 3>tether
echo $$ >&3
exec sleep 300
`
	// watchdogPatience is far more than a watchdog needs, and far less than the sleep.
	watchdogPatience = 30 * time.Second
)

// crash kills the host with a stream and an effect under way, and restarts it.
func (d *demo) crash(ctx context.Context) error {
	d.heading("3. A crash loses nothing")
	dir, err := d.workspace("deploy", map[string]string{"deploy.sh": deployCode})
	if err != nil {
		return err
	}
	tether, err := newTether(dir)
	if err != nil {
		return err
	}
	defer tether.close()
	writer, deployer, err := d.midTurn(ctx, dir, tether)
	if err != nil {
		return err
	}
	if err := d.prompt(ctx, writer, followUpPrompt, session.Queue); err != nil {
		return err
	}
	pid := d.host.pid()
	killed := d.host.end(syscall.SIGKILL)
	d.say("A gets a second prompt, and the instant that it is acknowledged:")
	d.say(d.style.Bad(fmt.Sprintf("$ kill -9 %d", pid)))

	waiting, cancel := context.WithTimeout(ctx, watchdogPatience)
	defer cancel()
	d.claim(killed && until(waiting, func() bool { return !tether.held() }) == nil, "The host is dead, and its watchdog has ended B's tool.")
	if err := d.host.start(ctx); err != nil {
		return err
	}
	d.detail(fmt.Sprintf("troupe serve is now pid %d, on the same data folder. From its journal:", d.host.pid()))
	if err := d.survivors(ctx, writer); err != nil {
		return err
	}
	return d.doubt(ctx, deployer, dir)
}

// midTurn returns once one session is streaming and another is in its effect.
func (d *demo) midTurn(ctx context.Context, dir string, tether *tether) (writer, deployer string, err error) {
	if writer, err = d.midSentence(ctx, dir); err != nil {
		return "", "", err
	}
	if deployer, err = d.begin(ctx, dir, deployPrompt); err != nil {
		return "", "", err
	}
	if err := d.whileBusy(ctx, deployer, func() bool { return len(tether.pids()) == 1 }); err != nil {
		return "", "", err
	}
	d.say("Session B is in the middle of deploy.sh, which must not run twice.")
	return writer, deployer, nil
}

// midSentence returns a session whose stream has stalled.
func (d *demo) midSentence(ctx context.Context, dir string) (string, error) {
	writer, err := d.begin(ctx, dir, explainPrompt)
	if err != nil {
		return "", err
	}
	err = d.whileBusy(ctx, writer, func() bool {
		last, _ := d.host.Messages(ctx, writer, 1)
		return len(last) == 1 && slices.ContainsFunc(last[0].Content, func(p client.Part) bool {
			return p.Text != nil && *p.Text == explanationStart
		})
	})
	if err == nil {
		d.say("Session A is in mid-sentence: " + d.style.Dim(explanationStart+"…"))
	}
	return writer, err
}

// countWhole counts the first act's sessions that have all their calls and their outcome.
func (d *demo) countWhole(ctx context.Context) (whole int, err error) {
	for _, id := range d.fixed {
		j, err := d.settled(ctx, id)
		if err != nil {
			return 0, err
		}
		if j.ended(session.Succeeded) && len(all[session.ToolSettled](j)) == 4 {
			whole++
		}
	}
	return whole, nil
}

// survivors checks what went on by itself.
func (d *demo) survivors(ctx context.Context, writer string) error {
	whole, err := d.countWhole(ctx)
	if err != nil {
		return err
	}
	d.claim(whole == d.Sessions, "The first part's %s kept every call and outcome.", term.Count(d.Sessions, "session"))

	j, err := d.settled(ctx, writer)
	if err != nil {
		return err
	}
	steps := all[session.StepEnded](j)
	d.claim(len(steps) > 0 && steps[0].Discarded && d.script.explained.Load() == 2 && j.said(explanation, "Memory."),
		"A's stream was repeated unasked, and its answer is there once, whole.")
	d.claim(len(all[session.Admitted](j)) == 2 && len(all[session.Delivered](j)) == 2 && j.ended(session.Succeeded),
		"Both of A's acknowledged prompts were delivered once, and answered.")
	return nil
}

// doubt checks what waited for a person, and resumes it.
func (d *demo) doubt(ctx context.Context, deployer, dir string) error {
	ranOnce := func(j journal) bool {
		return len(all[session.ToolStarted](j)) == 1 && content(dir, "deploys.log") == "deployed\n"
	}
	j, err := d.settled(ctx, deployer)
	if err != nil {
		return err
	}
	status, err := d.host.Status(ctx, deployer)
	if err != nil {
		return err
	}
	d.claim(status.State == session.Unknown && ranOnce(j), "B's deploy ran once. Nobody saw it end, so B is %s, and waits:", d.style.Warn("unknown"))
	d.quote(sentences(status.Reason))

	d.say(d.style.Warn("$ troupe session resume " + deployer))
	resumed, err := d.host.Resume(ctx, deployer, false)
	if err != nil {
		return err
	}
	if j, err = d.settled(ctx, deployer); err != nil {
		return err
	}
	for _, part := range all[session.PartEnded](j) {
		d.quote(term.Clean(part.Text))
	}
	d.claim(resumed && d.script.toldOfDoubt.Load() && j.ended(session.Failed, session.Succeeded) && ranOnce(j),
		"B's model was told of the doubt and finished. The deploy still ran once.")
	return nil
}

// sentences puts each sentence on a line of its own.
func sentences(text string) string { return strings.ReplaceAll(term.Clean(text), ". ", ".\n") }
