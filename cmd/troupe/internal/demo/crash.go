package demo

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/internal/base/term"
)

// buildCode waits for a file, so that the kill is sure to come in its middle. Only the real
// output can hold its pid.
const buildCode = `echo started >>builds.log
exec 3>alive
echo $$ >&3
echo "compiling in process $$"
until [ -e go-on ]; do sleep 0.05; done
echo "linked in process $$"
`

// crash kills the host with a stream and a command under way, and restarts it.
func (d *demo) crash(ctx context.Context) error {
	d.heading("3. A crash loses nothing")
	dir, err := d.workspace("build", map[string]string{"build.sh": buildCode})
	if err != nil {
		return err
	}
	pipe, err := newLivenessPipe(dir)
	if err != nil {
		return err
	}
	defer pipe.close()
	writer, builder, err := d.startTwoTurns(ctx, dir, pipe)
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

	if err := d.host.start(ctx); err != nil {
		return err
	}
	d.claim(killed && pipe.held(), "The host has died, and B's build still runs under the keeper.")
	d.detail(fmt.Sprintf("troupe serve is now pid %d, on the same data folder. From its journal:", d.host.pid()))
	if err := d.checkRecovered(ctx, writer); err != nil {
		return err
	}
	return d.finishBuild(ctx, builder, dir, pipe.pids()[0])
}

// startTwoTurns returns once one session is streaming and another is running its build.
func (d *demo) startTwoTurns(ctx context.Context, dir string, pipe *livenessPipe) (writer, builder string, err error) {
	if writer, err = d.startStalledStream(ctx, dir); err != nil {
		return "", "", err
	}
	if builder, err = d.begin(ctx, dir, buildPrompt); err != nil {
		return "", "", err
	}
	if err := d.awaitDuringTurn(ctx, builder, func() bool { return len(pipe.pids()) == 1 }); err != nil {
		return "", "", err
	}
	d.say("Session B is in the middle of build.sh, which waits for the demo's signal.")
	return writer, builder, nil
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

// finishBuild lets the build end, and checks that its session took it up again. pid is the build's.
func (d *demo) finishBuild(ctx context.Context, builder, dir, pid string) error {
	d.say("The build may now end. B's model gets:")
	if err := os.WriteFile(filepath.Join(dir, "go-on"), nil, 0o600); err != nil {
		return err
	}
	j, err := d.finalJournal(ctx, builder)
	if err != nil {
		return err
	}
	told, _ := d.script.buildOutput.Load().(string)
	d.quote(term.Clean(strings.TrimSpace(told)))
	whole := told == fmt.Sprintf("compiling in process %s\nlinked in process %[1]s\n", pid)
	d.claim(whole, "That is the build's real output, from before the kill and after it.")
	ranOnce := len(eventsOf[session.ToolStarted](j)) == 1 && readFile(dir, "builds.log") == "started\n"
	d.claim(ranOnce && j.ended(session.Succeeded), "The build ran once, and B's turn succeeded with nobody's help.")
	return nil
}
