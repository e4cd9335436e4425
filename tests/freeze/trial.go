package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/scripted"
)

type trial struct {
	client *client.Client
	line   line
	troupe bool
	pid    int
	dir    string
	began  time.Time
	failed bool

	thawed   chan struct{}
	requests atomic.Int64
}

func (t *trial) say(format string, args ...any) {
	fmt.Printf("%6.1fs  %s\n", time.Since(t.began).Seconds(), fmt.Sprintf(format, args...))
}

func (t *trial) claim(holds bool, format string, args ...any) {
	t.failed = t.failed || !holds
	t.say(map[bool]string{true: "ok: ", false: "FALSE: "}[holds]+format, args...)
}

// script has each turn leave a line in the file that its prompt names. The tool of
// "streaming" ends at once, and its model then waits. Any other waits for the file "gate".
func (t *trial) script(r *scripted.Request) scripted.Reply {
	t.requests.Add(1)
	switch name := r.Prompt(); {
	case r.Step() == 0:
		args := object{"command": "echo ran >> " + name + "; echo out"}
		if name != "streaming" { // It does not outlive the folder.
			args["command"] = "echo ran >> " + name + "; while [ -e " + name + " ] && [ ! -e gate ]; do sleep 0.1; done; echo out"
		}
		if t.troupe {
			args["timeout"] = tight.Milliseconds()
		}
		return scripted.Run(scripted.Use("shell", args))
	case name == "streaming":
		return scripted.Reply{Text: []string{"Do", "ne."}, Hold: t.thawed}
	}
	return scripted.Say("Done.")
}

func (t *trial) effects(name string) string {
	text, _ := os.ReadFile(filepath.Join(t.dir, name)) // No file is no effect.
	return string(text)
}

// start returns turns whose tools have started.
func (t *trial) start(ctx context.Context, names ...string) (turns []*client.Turn, err error) {
	for _, name := range names {
		s, err := t.client.Create(ctx, client.CreateSession{Title: name, Location: client.Location{Directory: t.dir}})
		if err != nil {
			return nil, err
		}
		turn, err := t.client.Prompt(ctx, s.ID, client.Prompt{Text: name})
		for err == nil && t.effects(name) == "" {
			err = pause(ctx, 50*time.Millisecond)
		}
		if err != nil {
			return nil, fmt.Errorf("start the turn %s: %w", name, err)
		}
		turns = append(turns, turn)
	}
	return turns, nil
}

// follow returns a turn's calls, results and text, and its end.
func (t *trial) follow(ctx context.Context, turn *client.Turn) (history string, end error) {
	for e, err := range turn.Events(ctx) {
		end = err
		switch e.Kind {
		case client.EventText:
			history += e.Text
		case client.EventCall, client.EventResult, client.EventRetry, client.EventDiscarded, client.EventSkipped:
			history += "[" + strings.TrimSpace(string(e.Kind)+" "+e.Text) + "]"
		case client.EventReconnecting:
			t.say("the turn reports attempt %d, after: %v", e.Attempt, e.Err)
		}
	}
	return history, end
}

func (t *trial) freeze(ctx context.Context) error {
	names := []string{"running", "streaming"}
	turns, err := t.start(ctx, names...)
	for err == nil && t.requests.Load() < 3 {
		err = pause(ctx, 50*time.Millisecond)
	}
	if err != nil {
		return err
	}
	lasted, err := t.line.watch(ctx)
	if err = errors.Join(err, pause(ctx, time.Second), syscall.Kill(t.pid, syscall.SIGSTOP)); err != nil {
		return err
	}
	t.say("SIGSTOP, during one turn's tool and the other's model stream")
	t.line.slow.Store(true)
	if err := errors.Join(pause(ctx, frozen), syscall.Kill(t.pid, syscall.SIGCONT)); err != nil {
		return err
	}
	t.say("SIGCONT; replies come %v late", late)
	// The work ends only after any timer that the freeze has used up would have fired.
	if err := errors.Join(pause(ctx, 2*time.Second), os.WriteFile(filepath.Join(t.dir, "gate"), nil, 0o600)); err != nil {
		return err
	}
	close(t.thawed)

	for i, turn := range turns {
		history, end := t.follow(ctx, turn)
		t.claim(end == nil && history == "[call][result out]Done." && t.effects(names[i]) == "ran\n",
			"the turn %s told %q, had the effects %q, and ended with the error %v", names[i], history, t.effects(names[i]), end)
	}
	t.line.slow.Store(false)
	info, err := t.client.Info(ctx)
	t.claim(info.PID == t.pid, "the pid is %d", info.PID)
	t.claim(t.line.prompts.Load() == 2 && t.requests.Load() == 4, "%d prompts were sent, and %d model requests made", t.line.prompts.Load(), t.requests.Load())
	t.claim(t.line.subscriptions.Load() > 1, "the client subscribed %d times", t.line.subscriptions.Load())
	t.claim(<-lasted, "a subscriber that sat through the freeze saw both turns end")
	return errors.Join(err, os.Remove(filepath.Join(t.dir, "gate")))
}

func (t *trial) kill(ctx context.Context) error {
	turns, err := t.start(ctx, "third", "fourth")
	if err != nil {
		return err
	}
	t.say("SIGKILL, during two more turns' tools")
	if err := syscall.Kill(t.pid, syscall.SIGKILL); err != nil {
		return err
	}
	for _, turn := range turns {
		_, end := t.follow(ctx, turn)
		t.claim(errors.Is(end, client.ErrExited), "a turn ended with: %.80v", end)
	}
	return nil
}
