// Package turn sends one prompt to a server, and shows its turn to a person or
// a script. It shows a task, and a turn that someone else has started, in the same way.
//
// It guarantees that [Run] succeeds only if the prompt's own turn did, that it
// waits for a person only at a terminal or in a shared session, and that output
// which is not a terminal never gets text that a retry takes back. The prompt is
// never sent twice. A task's last line is the same for all who follow it, at any time.
package turn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/cmd/troupe/internal/taskfile"
	"github.com/troupe/troupe/internal/base/answer"
	"github.com/troupe/troupe/internal/base/term"
)

// titleWidth is how much of its prompt names a session that is given no title.
const titleWidth = 60

// Options describe a turn.
type Options struct {
	Prompt string
	// Command names a slash command, whose arguments are Prompt.
	Command string
	// Files are the paths of attachments on this machine.
	Files []string
	// Session is the session to prompt. Continue takes the latest one in
	// Directory. With neither, a new one is made there.
	Session   string
	Continue  bool
	Directory string
	Title     string
	Agent     string
	Model     client.Model
	// Auto approves each request for a permission, once.
	Auto bool
	// WaitForSubagents follows background subagents, and the turns that their results start.
	WaitForSubagents bool
	// Cost, if not zero, becomes the limit of the session's budget.
	Cost float64
	// Timeout, if not zero, interrupts a turn that takes longer.
	Timeout time.Duration
	// Schema, if set, is what the answer must pass.
	Schema *answer.Schema
	// Share, if set, gets the session's id once the prompt is admitted, to let a
	// person elsewhere drive it. Requests then wait for that person too.
	Share func(session string)
	// Warnings, if set, lists the problems of the session's directory. It is called
	// once the prompt is admitted.
	Warnings func(ctx context.Context, directory string) []string

	Display
}

// Display says where a turn is shown, and who answers its requests.
type Display struct {
	JSON           bool
	Stdout, Stderr io.Writer
	Style          term.Style
	// Live prints text as it streams, which suits only a terminal.
	Live bool
	// Keyboard is where a person answers requests, or nil if there is nobody.
	Keyboard io.Reader
	// Watch only looks on: it rejects no request in a person's place, and stops no work.
	Watch bool
	// HostFlags are the flags with which another command reaches the same host.
	HostFlags []string
}

// Run sends the prompt and follows its turn to the end. When stop ends, Run
// interrupts the turn and waits for its work to stop, unless ctx ends too.
func Run(ctx, stop context.Context, c *client.Client, o Options) error {
	prompt, err := o.prompt()
	if err != nil {
		return err
	}
	if o.Timeout != 0 {
		timeUp := &session.Failure{Type: session.FailureTimeout, Message: fmt.Sprintf("the turn was stopped after its timeout of %v", o.Timeout)}
		var cancel context.CancelFunc
		stop, cancel = context.WithTimeoutCause(stop, o.Timeout, timeUp)
		defer cancel()
	}
	// Until the prompt is sent there is no work to wait for.
	s, err := o.session(stop, c)
	if err == nil && o.Cost != 0 {
		err = limitCost(stop, c, s.ID, o.Cost)
	}
	if stop.Err() != nil {
		return context.Cause(stop)
	}
	if err != nil {
		return err
	}

	id := s.ID
	f := newFollower(c, o, id)
	t, err := f.start(ctx, stop, prompt, o.Command)
	if _, ok := errors.AsType[*client.DoubtError](err); ok {
		return fmt.Errorf("%w\n%s", err, f.hint())
	}
	if err != nil && f.receipt != nil {
		return context.Cause(stop)
	}
	if err != nil {
		return err
	}
	defer t.Detach()
	if o.Share != nil {
		o.Share(id)
	}
	f.print(entry{Type: startEntry, Prompt: t.PromptID()})
	if o.Warnings != nil {
		for _, warning := range o.Warnings(stop, s.Location.Directory) {
			f.out.warn("! ", warning)
		}
	}
	if stop.Err() != nil {
		return f.end(ctx, f.cancel(ctx, context.Cause(stop)))
	}
	err = f.follow(ctx, stop, t)
	if err == nil && o.Schema != nil {
		err = f.checkAnswer(ctx, stop, o.Schema)
	}
	return f.end(ctx, err)
}

// start sends the prompt. A command's template or a plugin can make that slow, so if
// stop ends meanwhile, start cancels the session and keeps the receipt.
func (f *follower) start(ctx, stop context.Context, p client.Prompt, command string) (*client.Turn, error) {
	cancelled := make(chan struct{})
	unregister := context.AfterFunc(stop, func() {
		defer close(cancelled)
		// If this fails and the prompt is admitted, Run cancels again.
		f.receipt, _ = f.client.Cancel(ctx, f.session, client.InterruptOptions{})
	})
	options := client.TurnOptions{Command: command, WaitForSubagents: f.waitForSubagents}
	t, err := f.client.StartTurn(ctx, f.session, p, options)
	cancelStarted := !unregister()
	if cancelStarted {
		<-cancelled
	}
	return t, err
}

func (o *Options) prompt() (client.Prompt, error) {
	p := client.Prompt{Text: o.Prompt}
	if o.Schema != nil {
		p.Text += "\n\n" + o.Schema.Instruction()
	}
	for _, path := range o.Files {
		file, err := taskfile.Attach(path)
		if err != nil {
			return p, fmt.Errorf("attach a file: %w", err)
		}
		p.Files = append(p.Files, client.PromptFile{URI: file.URI, Name: file.Name})
	}
	return p, nil
}

// title names a new session. Without a title, the host would ask a model for one,
// and a short run would end before the answer.
func (o *Options) title() string {
	text := o.Prompt
	if o.Command != "" {
		text = "/" + o.Command + " " + text
	}
	return cmp.Or(o.Title, term.Line(text, titleWidth))
}

// session finds or makes the session, with the title, agent and model asked for.
func (o *Options) session(ctx context.Context, c *client.Client) (s client.Session, err error) {
	switch {
	case o.Session != "":
		s, err = c.Session(ctx, o.Session)
	case o.Continue:
		s, err = latest(ctx, c, o.Directory)
	default:
		return c.Create(ctx, client.CreateSession{
			Title:    o.title(),
			Agent:    o.Agent,
			Model:    o.Model,
			Location: client.Location{Directory: o.Directory},
		})
	}
	if err != nil {
		return s, err
	}
	if o.Agent != "" && o.Agent != s.Agent {
		err = c.SetAgent(ctx, s.ID, o.Agent)
	}
	if err == nil && o.Model != (client.Model{}) && o.Model != s.Model {
		err = c.SetModel(ctx, s.ID, o.Model)
	}
	if err == nil && o.Title != "" && o.Title != s.Title {
		err = c.Update(ctx, s.ID, client.UpdateSession{Title: &o.Title})
	}
	return s, err
}

// limitCost changes one limit of a session's budget, and keeps the others.
func limitCost(ctx context.Context, c *client.Client, id string, cost float64) error {
	account, err := c.Budget(ctx, id)
	if err == nil {
		account.Budget.Cost = cost
		_, err = c.SetBudget(ctx, id, &account.Budget)
	}
	if err != nil {
		return fmt.Errorf("limit the session's cost: %w", err)
	}
	return nil
}

func latest(ctx context.Context, c *client.Client, directory string) (client.Session, error) {
	sessions, err := c.Sessions(ctx, client.Filter{Directory: directory, Roots: true, Own: true}, 1)
	if err != nil {
		return client.Session{}, err
	}
	if len(sessions) == 0 {
		return client.Session{}, fmt.Errorf("there is no session in %s to continue", directory)
	}
	return sessions[0], nil
}

// cancel interrupts the turn, and returns cause once the work has stopped.
func (f *follower) cancel(ctx context.Context, cause error) error {
	f.noteStop("Stopping the turn.")
	receipt, err := f.client.Cancel(ctx, f.session, client.InterruptOptions{All: f.waitForSubagents})
	if HasStatus(err, http.StatusNotFound) { // OpenCode gives no receipts.
		_, err = f.client.Interrupt(ctx, f.session, client.InterruptOptions{})
		if err == nil {
			err = f.client.Wait(ctx, f.session)
		}
	}
	if err != nil {
		return fmt.Errorf("%w\nThe work may still be running. %s", err, f.hint())
	}
	f.outcome = session.Interrupted
	f.failure, _ = errors.AsType[*session.Failure](cause)
	f.receipt = cmp.Or(receipt, f.receipt)
	return cause
}

func (f *follower) noteStop(text string) {
	if !f.out.json && f.out.err == nil {
		f.out.open = f.out.open || f.out.live // The terminal has echoed ^C.
		f.out.note(f.out.style.Dim(text + " Press Ctrl-C again to leave at once."))
	}
}

// HasStatus reports whether err is a server's answer with that HTTP status.
func HasStatus(err error, status int) bool {
	refusal, ok := errors.AsType[*client.Error](err)
	return ok && refusal.Status == status
}

func (f *follower) hint() string {
	return fmt.Sprintf("Look at the session with `%s`.", f.command("session show", f.session))
}

func (f *follower) command(name, argument string) string { return Command(name, f.hostFlags, argument) }

// Command returns a command line of this program, for a person to copy.
func Command(name string, hostFlags []string, arguments ...string) string {
	words := []string{"troupe", name}
	for _, word := range slices.Concat(hostFlags, arguments) {
		words = append(words, term.Word(word))
	}
	return strings.Join(words, " ")
}
