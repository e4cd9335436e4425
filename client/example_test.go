package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/scripted"
)

// A program sends a prompt, approves a call, and prints the answer as it streams.
func Example() {
	ctx := context.Background()
	url, dir, stop := serve(sayHello) // Any "troupe serve" or "opencode serve" will do.
	defer stop()

	c, err := client.New(client.Options{URLs: []string{url}, Password: "secret"})
	check(err)
	defer c.Close(ctx)

	s, err := c.Create(ctx, client.CreateSession{Location: client.Location{Directory: dir}})
	check(err)
	turn, err := c.Prompt(ctx, s.ID, client.Prompt{Text: "Say hello in the shell."})
	check(err)

	for e, err := range turn.Events(ctx) {
		check(err) // The turn did not succeed.
		switch e.Kind {
		case client.EventAsked:
			fmt.Println("approving", e.Request.Resources)
			check(c.Answer(ctx, e.Request, session.Answer{Decision: session.Once}))
		case client.EventResult:
			fmt.Print(e.Tool, " printed ", e.Text)
		case client.EventText:
			fmt.Print(e.Text)
		}
	}
	// Output:
	// approving [echo hello]
	// shell printed hello
	// It is said.
}

func ExampleTurn_Stop() {
	ctx := context.Background()
	url, dir, stop := serve(sayHello)
	defer stop()

	c, err := client.New(client.Options{URLs: []string{url}, Password: "secret"})
	check(err)
	defer c.Close(ctx)
	s, err := c.Create(ctx, client.CreateSession{Location: client.Location{Directory: dir}})
	check(err)
	turn, err := c.Prompt(ctx, s.ID, client.Prompt{Text: "Say hello in the shell."})
	check(err)

	for e, err := range turn.Events(ctx) {
		if e.Kind == client.EventAsked {
			check(turn.Stop(ctx))
		}
		if errors.Is(err, client.ErrInterrupted) {
			fmt.Println(err)
		}
	}
	// Output: the turn was interrupted
}

// A program that keeps its prompts' ids can take a turn up again after its own restart.
func ExampleClient_Prompt() {
	ctx := context.Background()
	url, dir, stop := serve(sayHello)
	defer stop()

	for _, life := range []string{"first", "second"} {
		c, err := client.New(client.Options{URLs: []string{url}, Password: "secret"})
		check(err)
		s, err := c.Create(ctx, client.CreateSession{ID: "ses_job7", Location: client.Location{Directory: dir}})
		check(err)
		turn, err := c.Prompt(ctx, s.ID, client.Prompt{ID: "msg_job7", Text: "Say hello in the shell."})
		check(err)
		for e, err := range turn.Events(ctx) {
			check(err)
			if e.Kind == client.EventAsked {
				messages, err := c.Messages(ctx, s.ID, 10)
				check(err)
				fmt.Println(life, "life: asked, with", len(messages), "messages")
				break
			}
		}
		turn.Detach() // Otherwise Close interrupts it.
		check(c.Close(ctx))
	}
	// Output:
	// first life: asked, with 2 messages
	// second life: asked, with 2 messages
}

// A program starts a server of its own. This needs troupe in $PATH.
func ExampleServer() {
	ctx := context.Background()
	server := &client.Server{Binary: "troupe", Args: []string{"--data", "agent-data"}}
	defer server.Stop()

	c, err := server.Borrow(ctx)
	check(err)
	defer c.Close(ctx)

	info, err := c.Info(ctx)
	check(err)
	fmt.Println("the server has the pid", info.PID)
}

// A budget pauses the turn after one step. The program raises the budget, and goes on.
func ExampleBlockedError() {
	ctx := context.Background()
	url, dir, stop := serve(scripted.InOrder(
		scripted.Run(scripted.Use("glob", map[string]string{"pattern": "*.go"})),
		scripted.Say("There are none."),
	))
	defer stop()

	c, err := client.New(client.Options{URLs: []string{url}, Password: "secret"})
	check(err)
	defer c.Close(ctx)
	s, err := c.Create(ctx, client.CreateSession{Location: client.Location{Directory: dir}})
	check(err)
	_, err = c.SetBudget(ctx, s.ID, &session.Budget{Steps: 1})
	check(err)
	turn, err := c.Prompt(ctx, s.ID, client.Prompt{Text: "Which Go files are there?"})
	check(err)

	err = printText(ctx, turn)
	if blocked, ok := errors.AsType[*client.BlockedError](err); ok && blocked.Status.Paused != nil {
		fmt.Println("paused by the limit on", blocked.Status.Paused.Limit)
		_, err = c.SetBudget(ctx, s.ID, &session.Budget{Steps: 10})
		check(err)
		err = printText(ctx, turn) // The turn is still open.
	}
	check(err)
	// Output:
	// paused by the limit on steps
	// There are none.
}

// The turn stays open until a background subagent has reported, and the model has answered that.
func ExampleClient_StartTurn() {
	ctx := context.Background()
	url, dir, stop := serve(func(r *scripted.Request) scripted.Reply {
		switch {
		case r.Prompt() == "Start the audit." && r.Step() == 0:
			task := map[string]any{"agent": "general", "description": "Audit", "prompt": "Audit.", "background": true}
			return scripted.Run(scripted.Use("subagent", task))
		case strings.Contains(r.Prompt(), "<subagent"):
			return scripted.Say("The audit found nothing.")
		}
		return scripted.Say("Working on it.")
	})
	defer stop()

	c, err := client.New(client.Options{URLs: []string{url}, Password: "secret"})
	check(err)
	defer c.Close(ctx)
	s, err := c.Create(ctx, client.CreateSession{Location: client.Location{Directory: dir}})
	check(err)
	options := client.TurnOptions{WaitForSubagents: true}
	turn, err := c.StartTurn(ctx, s.ID, client.Prompt{Text: "Start the audit."}, options)
	check(err)

	var last string
	for e, err := range turn.Events(ctx) {
		check(err)
		if e.Kind == client.EventText && e.Session == s.ID {
			last = e.Text
		}
	}
	fmt.Println(last)
	// Output: The audit found nothing.
}

func printText(ctx context.Context, turn *client.Turn) error {
	for e, err := range turn.Events(ctx) {
		if err != nil {
			return err
		}
		if e.Kind == client.EventText {
			fmt.Print(e.Text)
		}
	}
	return nil
}

// sayHello is a model that runs one command, and then answers.
func sayHello(r *scripted.Request) scripted.Reply {
	if r.Step() == 0 {
		return scripted.Run(scripted.Use("shell", map[string]string{"command": "echo hello"}))
	}
	return scripted.Reply{Text: []string{"It is ", "said."}}
}

// serve starts a host with a scripted model, in a scratch folder. The host asks before
// it runs a command, and its password is "secret".
func serve(script scripted.Script) (url, dir string, stop func()) {
	model, err := scripted.Serve(script)
	check(err)
	scratch, err := os.MkdirTemp("", "troupe")
	check(err)
	dir = filepath.Join(scratch, "work")
	check(os.Mkdir(dir, 0o700))
	configFile := filepath.Join(scratch, "troupe.json")
	rules := `{"permissions": [{"action": "shell", "resource": "*", "effect": "ask"}]}`
	check(os.WriteFile(configFile, []byte(rules), 0o600))

	host, err := actors.Open(actors.Options{
		DataDir:    filepath.Join(scratch, "data"),
		ConfigFile: configFile,
		Config:     model.Config(),
	})
	check(err)
	handler, err := host.Handler(actors.HandlerOptions{Password: "secret"})
	check(err)
	server := httptest.NewServer(handler)
	return server.URL, dir, func() {
		check(host.Close(context.Background()))
		server.Close()
		model.Close()
		check(os.RemoveAll(scratch))
	}
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
