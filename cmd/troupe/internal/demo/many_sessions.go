package demo

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/cmd/troupe/internal/turn"
	"github.com/troupe/troupe/internal/base/term"
)

const (
	brokenCode = "add() { echo $(($1 - $2)); }\n"
	fixedCode  = "add() { echo $(($1 + $2)); }\n"
	testCode   = `. ./add.sh
if [ "$(add 2 3)" = 5 ]; then
	echo "ok: 2 + 3 = 5"
	echo passed >>runs.log
else
	echo "FAIL: 2 + 3 = $(add 2 3)"
	echo failed >>runs.log
	exit 1
fi
`
)

// manySessions has many sessions fix a bug at once, each in its own folder.
func (d *demo) manySessions(ctx context.Context) error {
	d.heading("1. Many sessions at once")
	d.say(fmt.Sprintf("%s, each with a folder and a failing test. Here is one:", term.Count(d.Sessions, "session")))
	dirs := make([]string, d.Sessions)
	for i := range dirs {
		files := map[string]string{"add.sh": brokenCode, "test.sh": testCode}
		dir, err := d.workspace(fmt.Sprintf("fix-%d", i+1), files)
		if err != nil {
			return err
		}
		id, err := d.create(ctx, dir)
		if err != nil {
			return err
		}
		dirs[i] = dir
		d.fixed = append(d.fixed, id)
	}
	if err := d.work(ctx); err != nil {
		return err
	}

	var succeeded, calls, fixed, tested int
	var began, ended session.Millis
	for i, id := range d.fixed {
		j, err := d.finalJournal(ctx, id)
		if err != nil {
			return err
		}
		if j.ended(session.Succeeded) {
			succeeded++
			// The first event is the session's creation, and the second its prompt.
			if prompted := j[1].Time; began == 0 || prompted < began {
				began = prompted
			}
			ended = max(ended, j[len(j)-1].Time)
		}
		calls += len(eventsOf[session.ToolSettled](j))
		if readFile(dirs[i], "add.sh") == fixedCode {
			fixed++
		}
		if readFile(dirs[i], "runs.log") == "failed\npassed\n" {
			tested++
		}
	}
	n := d.Sessions
	d.claim(succeeded == n && calls == 4*n && d.script.arrived.Load() == int64(n),
		"%d of %d turns succeeded side by side, with %d tool calls, in %v.",
		succeeded, n, calls, time.Duration(ended-began)*time.Millisecond)
	d.claim(fixed == n && tested == n,
		"On disk, %d of %d files are fixed, and %d tests went from red to green.", fixed, n, tested)
	return nil
}

// work runs all the turns, and shows the first as "troupe run" would.
func (d *demo) work(ctx context.Context) error {
	for _, id := range d.fixed[1:] {
		if err := d.prompt(ctx, id, fixPrompt, session.Steer); err != nil {
			return err
		}
	}
	d.quote(d.style.Warn("» " + fixPrompt))
	err := turn.Run(ctx, ctx, d.host.Client, turn.Options{
		Session: d.fixed[0],
		Prompt:  fixPrompt,
		Display: turn.Display{Stdout: d.screen, Stderr: d.screen, Style: d.style},
	})
	if err != nil {
		return err
	}
	for i, id := range d.fixed {
		if err := d.host.Wait(ctx, id); err != nil {
			return err
		}
		d.progress(i+1, d.Sessions)
	}
	return nil
}

// readFile returns a file's text. It is empty if the file cannot be read, which fails
// the claim about it.
func readFile(dir, name string) string {
	text, _ := os.ReadFile(filepath.Join(dir, name))
	return string(text)
}
