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
exec 3>alive
echo $$ >&3
exec sleep 300
`
	// watchdogTimeout is far longer than the watchdog needs, and far shorter than deployCode's sleep.
	watchdogTimeout = 30 * time.Second
)

// crash kills the host with a stream and an effect under way, and restarts it.
func (d *demo) crash(ctx context.Context) error {
	d.heading("3. A crash loses nothing")
	dir, err := d.workspace("deploy", map[string]string{"deploy.sh": deployCode})
	if err != nil {
		return err
	}
	pipe, err := newLivenessPipe(dir)
	if err != nil {
		return err
	}
	defer pipe.close()
	writer, deployer, err := d.startTwoTurns(ctx, dir, pipe)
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

	waiting, cancel := context.WithTimeout(ctx, watchdogTimeout)
	defer cancel()
	err = until(waiting, func() bool { return !pipe.held() })
	d.claim(killed && err == nil, "The host is dead, and its watchdog has ended B's tool.")
	if err := d.host.start(ctx); err != nil {
		return err
	}
	d.detail(fmt.Sprintf("troupe serve is now pid %d, on the same data folder. From its journal:", d.host.pid()))
	if err := d.checkRecovered(ctx, writer); err != nil {
		return err
	}
	return d.resumeUnknown(ctx, deployer, dir)
}

// startTwoTurns returns once one session is streaming and another is running its deploy script.
func (d *demo) startTwoTurns(ctx context.Context, dir string, pipe *livenessPipe) (writer, deployer string, err error) {
	if writer, err = d.startStalledStream(ctx, dir); err != nil {
		return "", "", err
	}
	if deployer, err = d.begin(ctx, dir, deployPrompt); err != nil {
		return "", "", err
	}
	if err := d.awaitDuringTurn(ctx, deployer, func() bool { return len(pipe.pids()) == 1 }); err != nil {
		return "", "", err
	}
	d.say("Session B is in the middle of deploy.sh, which must not run twice.")
	return writer, deployer, nil
}

// startStalledStream returns a session whose stream has stalled.
func (d *demo) startStalledStream(ctx context.Context, dir string) (string, error) {
	writer, err := d.begin(ctx, dir, explainPrompt)
	if err != nil {
		return "", err
	}
	err = d.awaitDuringTurn(ctx, writer, func() bool {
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

// countIntact counts the first part's sessions that have all their calls and their outcome.
func (d *demo) countIntact(ctx context.Context) (intact int, err error) {
	for _, id := range d.fixed {
		j, err := d.finalJournal(ctx, id)
		if err != nil {
			return 0, err
		}
		if j.ended(session.Succeeded) && len(eventsOf[session.ToolSettled](j)) == 4 {
			intact++
		}
	}
	return intact, nil
}

// checkRecovered checks the sessions that recovered without help.
func (d *demo) checkRecovered(ctx context.Context, writer string) error {
	intact, err := d.countIntact(ctx)
	if err != nil {
		return err
	}
	d.claim(intact == d.Sessions, "The first part's %s kept every call and outcome.", term.Count(d.Sessions, "session"))

	j, err := d.finalJournal(ctx, writer)
	if err != nil {
		return err
	}
	steps := eventsOf[session.StepEnded](j)
	repeatedOnce := len(steps) > 0 && steps[0].Discarded && d.script.explained.Load() == 2
	d.claim(repeatedOnce && j.said(explanation, "Memory."),
		"A's reply was restarted automatically, and the journal has it once, complete.")
	d.claim(len(eventsOf[session.Admitted](j)) == 2 && len(eventsOf[session.Delivered](j)) == 2 && j.ended(session.Succeeded),
		"Both of A's acknowledged prompts were delivered once, and answered.")
	return nil
}

// resumeUnknown checks that the session whose tool was cut off waits for a person, and resumes it.
func (d *demo) resumeUnknown(ctx context.Context, deployer, dir string) error {
	ranOnce := func(j journal) bool {
		return len(eventsOf[session.ToolStarted](j)) == 1 && readFile(dir, "deploys.log") == "deployed\n"
	}
	j, err := d.finalJournal(ctx, deployer)
	if err != nil {
		return err
	}
	status, err := d.host.Status(ctx, deployer)
	if err != nil {
		return err
	}
	d.claim(status.State == session.Unknown && ranOnce(j),
		"B's deploy ran once. Nobody saw it end, so B is %s, and waits:", d.style.Warn("unknown"))
	d.quote(sentences(status.Reason))

	d.say(d.style.Warn("$ troupe session resume " + deployer))
	resumed, err := d.host.Resume(ctx, deployer, false)
	if err != nil {
		return err
	}
	if j, err = d.finalJournal(ctx, deployer); err != nil {
		return err
	}
	for _, part := range eventsOf[session.PartEnded](j) {
		d.quote(term.Clean(part.Text))
	}
	d.claim(resumed && d.script.toldUnknown.Load() && j.ended(session.Failed, session.Succeeded) && ranOnce(j),
		"B's model was told that the outcome was unknown, and finished. The deploy still ran once.")
	return nil
}

// sentences puts each sentence on a line of its own.
func sentences(text string) string { return strings.ReplaceAll(term.Clean(text), ". ", ".\n") }
