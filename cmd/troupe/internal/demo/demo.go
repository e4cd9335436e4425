// Package demo shows a real host at work, with a script in place of a model.
//
// Every claim that it prints was checked against the disk, the processes or the
// journal, and a false one fails the demo. It reads none of the user's files, and
// removes everything that it made unless it is killed.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/scripted"
)

const (
	// MaxSessions keeps the demo's connections and processes within a laptop's means.
	MaxSessions = 1000
	// timeout bounds the whole demo. It is generous enough for a slow machine.
	timeout      = 5 * time.Minute
	pollInterval = 10 * time.Millisecond
)

// Options configure a demo.
type Options struct {
	// Executable is the troupe command, which is run as the host.
	Executable string
	Sessions   int
	// Cluster shows the loss of one of three nodes.
	Cluster bool
	// Stay keeps the host up afterwards, until the context ends.
	Stay bool
	Out  io.Writer
}

type demo struct {
	Options
	*screen
	root   string
	script *script
	// host gets the demo's requests. In a cluster it is one of the nodes.
	host  *host
	nodes []*host
	// fixed holds the sessions of the first part. The last part checks that they survived.
	fixed []string
}

// Run plays the demo, and cleans up after it however it ends.
func Run(ctx context.Context, o Options) (err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	untimed := ctx
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the demo did not finish in %v", timeout))
	defer cancel()

	d := &demo{Options: o, screen: newScreen(ctx, o.Out, fail)}
	d.script = newScript(o.Sessions, d.delay/10)
	if d.root, err = os.MkdirTemp("", "troupe-demo-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(d.root)) }()
	if d.root, err = absolute(d.root); err != nil {
		return err
	}
	model, err := scripted.Serve(d.script.reply)
	if err != nil {
		return err
	}
	defer model.Close()
	if d.host, err = newHost(o.Executable, d.root, model.URL); err != nil {
		return err
	}
	defer d.host.stop()

	parts := []func(context.Context) error{d.open, d.manySessions, d.cancel, d.crash}
	if o.Cluster {
		parts = []func(context.Context) error{d.openCluster, d.manySessions, d.loseNode}
		defer func() {
			for _, node := range d.nodes {
				node.stop()
			}
		}()
	}
	for _, part := range parts {
		err := part(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx) // That is also why the part failed, if it did.
		}
		if err != nil {
			return err
		}
	}
	d.heading(fmt.Sprintf("All %d claims held. Now with a real model:", d.claims))
	d.say(`troupe run --model ollama/MODEL "Fix the failing test"`)
	d.say("OPENAI_API_KEY=... troupe serve --model openai/MODEL")
	d.showConsole(untimed)
	return nil
}

// absolute is filepath.Abs, but returns path on failure, so that the folder can still be removed.
func absolute(path string) (string, error) {
	abs, err := filepath.Abs(path)
	return cmp.Or(abs, path), err
}

func (d *demo) introduce() {
	d.line(d.style.Bold("Troupe demo"))
	d.say("The model is " + d.style.Warn("scripted") + ": built-in replies, with no key and no network.")
	d.say("The host, its journal, its tools and their processes are real.")
}

func (d *demo) open(ctx context.Context) error {
	d.introduce()
	if err := d.host.start(ctx); err != nil {
		return err
	}
	d.detail(fmt.Sprintf("troupe serve is pid %d, on %s, in %s", d.host.pid(), d.host.url, d.root))
	return nil
}

// workspace makes a directory with files in it. It is beside the data folder,
// which file tools refuse.
func (d *demo) workspace(name string, files map[string]string) (string, error) {
	dir := filepath.Join(d.root, "work", name)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			return "", err
		}
	}
	return dir, nil
}

func (d *demo) create(ctx context.Context, dir string) (string, error) {
	s, err := d.host.Create(ctx, client.CreateSession{
		Title:    filepath.Base(dir),
		Location: client.Location{Directory: dir},
	})
	return s.ID, err
}

// begin makes a session and prompts it.
func (d *demo) begin(ctx context.Context, dir, prompt string) (string, error) {
	id, err := d.create(ctx, dir)
	if err != nil {
		return "", err
	}
	return id, d.prompt(ctx, id, prompt, session.Steer)
}

func (d *demo) prompt(ctx context.Context, id, text string, delivery session.Delivery) error {
	t, err := d.host.Prompt(ctx, id, client.Prompt{Text: text, Delivery: delivery})
	if err == nil {
		t.Detach() // The claims are checked against the journal.
	}
	return err
}

// awaitDuringTurn waits until a condition holds. It fails if the session's turn ends first.
func (d *demo) awaitDuringTurn(ctx context.Context, id string, holds func() bool) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	c := d.host.Client
	go func() {
		err := c.Wait(ctx, id)
		if err == nil {
			err = fmt.Errorf("the turn of session %s ended too soon", id)
		}
		cancel(err)
	}()
	return until(ctx, holds)
}

// until polls until a condition holds, or ctx ends.
func until(ctx context.Context, holds func() bool) error {
	for !holds() {
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}
