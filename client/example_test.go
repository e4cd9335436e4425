package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/scripted"
)

// A program sends a prompt, approves a call, and prints the answer as it streams.
func Example() {
	ctx := context.Background()
	url, dir, stop := demoServer() // Any "troupe serve" or "opencode serve" will do.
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
	url, dir, stop := demoServer()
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
	url, dir, stop := demoServer()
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

func demoServer() (url, dir string, stop func()) {
	return client.StartHost(func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			return scripted.Run(scripted.Use("shell", map[string]string{"command": "echo hello"}))
		}
		return scripted.Reply{Text: []string{"It is ", "said."}}
	})
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
