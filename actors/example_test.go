package actors_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

// A program opens a host, gives it a tool of its own, and follows one turn.
func Example() {
	ctx := context.Background()
	dataDir, modelURL, cleanUp := demo() // Any chat completions endpoint will do.
	defer cleanUp()

	host, err := actors.Open(actors.Options{
		DataDir: dataDir,
		Config:  `{"model": "local/demo", "providers": {"local": {"settings": {"baseURL": "` + modelURL + `"}}}}`,
		Tools: []actors.Tool{{
			Name:        "weather",
			Description: "Tells the weather outside.",
			Repeatable:  true, // It has no effects, so it may run again after a crash.
			Run: func(context.Context, actors.ToolCall) (string, error) {
				return "raining", nil
			},
		}},
	})
	check(err)
	defer host.Close(ctx)

	info, err := host.Create(ctx, actors.NewSession{Title: "Umbrella"})
	check(err)

	// Subscribe first, so that no event is missed.
	events := host.Subscribe(info.ID)
	defer events.Close()
	_, err = host.Prompt(ctx, info.ID, actors.Prompt{Text: "Do I need an umbrella?"})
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
	// Output:
	// calling weather
	// Yes, it is raining.
	// turn succeeded
}

// demo makes an empty data folder, and starts a stand-in for a model.
func demo() (dataDir, modelURL string, cleanUp func()) {
	dataDir, err := os.MkdirTemp("", "troupe")
	check(err)
	model, err := scripted.Serve(func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			return scripted.Run(scripted.Call{Tool: "weather", Arguments: "{}"})
		}
		return scripted.Reply{Text: []string{"Yes, it is ", r.Results()[0], "."}}
	})
	check(err)
	return dataDir, model.URL, func() {
		model.Close()
		check(os.RemoveAll(dataDir))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
