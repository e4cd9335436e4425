package scripted_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

// The model calls a tool, and then answers. In a test, use Start instead of Serve.
func Example() {
	model, err := scripted.Serve(scripted.InOrder(
		scripted.Run(scripted.Use("weather", nil)),
		scripted.Say("Take an umbrella."),
	))
	check(err)
	defer model.Close()

	runTurn(model.Config(), "Do I need an umbrella?")
	// Output:
	// calling weather
	// Take an umbrella.
	// turn succeeded
}

// A script can choose its reply by the prompt, the step and the tools' results.
func ExampleScript() {
	model, err := scripted.Serve(func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			return scripted.Run(scripted.Use("weather", nil))
		}
		return scripted.Say(r.Prompt() + " It is " + r.Results()[0] + ".")
	})
	check(err)
	defer model.Close()

	runTurn(model.Config(), "How is the weather?")
	// Output:
	// calling weather
	// How is the weather? It is raining.
	// turn succeeded
}

// The provider is overloaded at first, and the host tries again.
func ExampleReply_providerError() {
	model, err := scripted.Serve(scripted.InOrder(
		scripted.Reply{Status: http.StatusServiceUnavailable},
		scripted.Say("Hello."),
	))
	check(err)
	defer model.Close()

	runTurn(model.Config(), "Hello?")
	// Output:
	// Hello.
	// turn succeeded
}

// runTurn stands for the code under test: a host with a tool of its own.
func runTurn(config, prompt string) {
	ctx := context.Background()
	dataDir, err := os.MkdirTemp("", "troupe")
	check(err)
	defer os.RemoveAll(dataDir)

	weather := actors.Tool{
		Name:        "weather",
		Description: "Tells the weather outside.",
		Run:         func(context.Context, actors.ToolCall) (string, error) { return "raining", nil },
	}
	host, err := actors.Open(actors.Options{DataDir: dataDir, Config: config, Tools: []actors.Tool{weather}})
	check(err)
	defer host.Close(ctx)

	info, err := host.Create(ctx, actors.NewSession{})
	check(err)
	events := host.Subscribe(info.ID)
	defer events.Close()
	_, err = host.Prompt(ctx, info.ID, actors.Prompt{Text: prompt})
	check(err)

	for {
		event, err := events.Next(ctx)
		check(err)
		switch e := event.Data.(type) {
		case session.ToolCalled:
			fmt.Println("calling", e.Call.Tool)
		case session.Delta:
			fmt.Print(e.Text)
		case session.ExecutionEnded:
			fmt.Println("\nturn", e.Outcome)
			return
		}
	}
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
