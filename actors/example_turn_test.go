package actors_test

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/scripted"
)

// A program follows one turn, and approves the command that the model wants to run.
func ExampleHost_StartTurn() {
	ctx := context.Background()
	host, cleanUp := openWith(
		scripted.Run(scripted.Use("shell", map[string]any{"command": "echo 42"})),
		scripted.Say("The answer is 42."),
	)
	defer cleanUp()

	info, err := host.Create(ctx, actors.NewSession{
		Title: "The answer",
		Rules: []session.Rule{{Action: "shell", Resource: "*", Effect: session.Ask}},
	})
	check(err)
	turn, err := host.StartTurn(ctx, info.ID, actors.Prompt{Text: "What is the answer?"}, actors.TurnOptions{})
	check(err)

	for e, err := range turn.Events(ctx) {
		check(err) // The turn has failed, was interrupted, or is blocked.
		switch e.Kind {
		case actors.EventCall:
			fmt.Println("calling", e.Tool)
		case actors.EventAsked:
			fmt.Println("approving", e.Request.Resources)
			check(host.Answer(ctx, e.Session, e.Request.ID, session.Answer{Decision: session.Once}))
		case actors.EventText:
			fmt.Print(e.Text)
		}
	}
	// Output:
	// calling shell
	// approving [echo 42]
	// The answer is 42.
}

// A program serves its host over HTTP. OpenCode attaches to it with
// `OPENCODE_PASSWORD=... opencode --server URL`, and a browser finds the console at /.
func ExampleHost_Handler() {
	ctx := context.Background()
	host, cleanUp := openWith(scripted.Say("Hello."))
	defer cleanUp()

	handler, err := host.Handler(actors.HandlerOptions{Password: "correct horse"})
	check(err)
	web := httptest.NewServer(handler) // A real program has an http.Server.
	defer web.Close()

	c, err := client.New(client.Options{URLs: []string{web.URL}, Password: "correct horse"})
	check(err)
	defer c.Close(ctx)
	info, err := host.Create(ctx, actors.NewSession{Title: "Greeting"})
	check(err)
	turn, err := c.Prompt(ctx, info.ID, client.Prompt{Text: "Hi!"})
	check(err)
	for e, err := range turn.Events(ctx) {
		check(err)
		if e.Kind == client.EventText {
			fmt.Print(e.Text)
		}
	}
	// Output: Hello.
}

// openWith opens a host in an empty data folder, with a stand-in for a model that gives the replies.
func openWith(replies ...scripted.Reply) (host *actors.Host, cleanUp func()) {
	dataDir, err := os.MkdirTemp("", "troupe")
	check(err)
	model, err := scripted.Serve(scripted.InOrder(replies...))
	check(err)
	host, err = actors.Open(actors.Options{DataDir: dataDir, Config: model.Config()})
	check(err)
	return host, func() {
		check(host.Close(context.Background()))
		model.Close()
		check(os.RemoveAll(dataDir))
	}
}
