package actors_test

import (
	"context"
	"fmt"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/plugin"
)

// A plugin adds a tool, and hears how each call has ended.
func Example_plugin() {
	weather := plugin.Plugin{ID: "acme.weather", Setup: func(_ context.Context, h plugin.Host) error {
		h.Register(plugin.On(func(_ context.Context, e *plugin.Tools) error {
			e.ByName["weather"] = plugin.Tool{
				Description: "Tells the weather outside.",
				Execute: func(context.Context, plugin.ToolCall) (plugin.ToolResult, error) {
					return plugin.ToolResult{Output: []byte(`"raining"`)}, nil
				},
			}
			return nil
		}))
		h.Register(plugin.On(func(_ context.Context, e *plugin.ToolAfter) error {
			fmt.Println(e.Tool, e.Status)
			return nil
		}))
		return nil
	}}

	ctx := context.Background()
	dataDir, modelURL, cleanUp := demo()
	defer cleanUp()
	host, err := actors.Open(actors.Options{
		DataDir: dataDir,
		Config:  `{"model": "local/demo", "providers": {"local": {"settings": {"baseURL": "` + modelURL + `"}}}}`,
		Plugins: []plugin.Plugin{weather},
	})
	check(err)
	defer host.Close(ctx)

	info, err := host.Create(ctx, actors.NewSession{Title: "Umbrella"})
	check(err)
	_, err = host.Prompt(ctx, info.ID, actors.Prompt{Text: "Do I need an umbrella?"})
	check(err)
	check(host.Wait(ctx, info.ID))
	// Output: weather completed
}
