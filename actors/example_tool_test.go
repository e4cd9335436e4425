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

// Deployment is the input of the tool "deploy".
type Deployment struct {
	Target string `json:"target" jsonschema:"the environment, such as staging or prod"`
}

// PermissionResource lets permission rules tell the targets apart.
func (d Deployment) PermissionResource() string { return d.Target }

// A typed tool gets checked input, and a rule keeps it away from one resource.
func ExampleNewTool() {
	deploy := actors.NewTool("deploy", "Deploys the current build.",
		func(_ context.Context, _ actors.ToolCall, in Deployment) (string, error) {
			return "deployed to " + in.Target, nil
		})
	noProd := session.Rule{Action: "deploy", Resource: "prod", Effect: session.Deny}

	// This stand-in for a model tries two targets, and prints what it is told.
	model, err := scripted.Serve(func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			return scripted.Run(scripted.Use("deploy", Deployment{"staging"}), scripted.Use("deploy", Deployment{"prod"}))
		}
		for _, result := range r.Results() {
			fmt.Println(result)
		}
		return scripted.Reply{Text: []string{"Only staging is deployed."}}
	})
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
	dataDir, err := os.MkdirTemp("", "troupe")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dataDir)

	ctx := context.Background()
	host, err := actors.Open(actors.Options{DataDir: dataDir, Config: model.Config(), Tools: []actors.Tool{deploy}})
	if err != nil {
		log.Fatal(err)
	}
	defer host.Close(ctx)
	info, err := host.Create(ctx, actors.NewSession{Title: "Release", Rules: []session.Rule{noProd}})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := host.Prompt(ctx, info.ID, actors.Prompt{Text: "Deploy everywhere."}); err != nil {
		log.Fatal(err)
	}
	if err := host.Wait(ctx, info.ID); err != nil {
		log.Fatal(err)
	}
	// Output:
	// deployed to staging
	// A permission rule denies deploy for: prod. Do not try to get round it.
}
