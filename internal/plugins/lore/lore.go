// Package lore is the built-in plugin for Lore, a gateway that gives agents a
// memory by standing between them and their model providers.
//
// It guarantees that a directory either sends all its model requests through a
// gateway, with Lore's headers and settings, or has none of these and is told
// why. No two users share a gateway, since that would mix their memories. It knows the
// host only through package plugin, and prints nothing.
//
// Callers must call [New] once for each host, and set the plugin up only where a
// user has asked for it, because the gateway gets the providers' keys.
package lore

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/plugin"
)

// ID is the plugin's id, and the name by which a config asks for it.
const ID = "@loreai/opencode"

// workers are the agents that the gateway runs its own work under.
var workers = map[string]string{
	"lore-distill":      "Lore memory distillation worker",
	"lore-curator":      "Lore knowledge curator worker",
	"lore-query-expand": "Lore query expansion worker",
}

// timeouts bound the plugin's waits for other programs.
type timeouts struct {
	probe time.Duration // for one health check
	start time.Duration // for a gateway that the plugin starts to answer
	git   time.Duration // for git to list the remotes
}

// The search and the start together must fit in the time that the host gives a setup.
var defaultTimeouts = timeouts{probe: 1500 * time.Millisecond, start: 20 * time.Second, git: 10 * time.Second}

// defaultPorts are the ports on which a gateway usually listens.
var defaultPorts = []int{3207, 5673}

// New returns the plugin. All its setups for one user share one gateway.
func New() plugin.Plugin { return newLore(os.Getenv, defaultTimeouts, defaultPorts).plugin() }

type lore struct {
	getenv func(string) string
	// finder is for the holder of the host's password, and finders has one for each other user.
	finder     *finder
	finders    sync.Map
	gitTimeout time.Duration
	projects   cache[checkout, project]
	parents    cache[string, *parentLookup]
}

func newLore(getenv func(string) string, limits timeouts, ports []int) *lore {
	return &lore{getenv: getenv, finder: newFinder(getenv, limits, ports), gitTimeout: limits.git}
}

func (l *lore) plugin() plugin.Plugin { return plugin.Plugin{ID: ID, Setup: l.setUp} }

func (l *lore) active() bool {
	if off := l.getenv("LORE_DISABLED"); off == "1" || off == "true" {
		return false
	}
	underTest := l.getenv("NODE_ENV") == "test" || testing.Testing()
	return !underTest || l.getenv("LORE_OPENCODE_FORCE_ACTIVE") == "1"
}

func (l *lore) setUp(ctx context.Context, h plugin.Host) error {
	if !l.active() {
		h.Log().Info("Lore is turned off by the environment")
		return nil
	}
	var options struct{ Command []string }
	decoder := json.NewDecoder(bytes.NewReader(h.Options()))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&options); err != nil {
		return fmt.Errorf(`the only option is "command", a list of a program and its arguments: %w`, err)
	}
	finder := l.finderFor(h.Location().User)
	if _, err := finder.find(ctx, h, options.Command); err != nil {
		return warnNoGateway(ctx, h, err)
	}
	h.Register(plugin.On(func(_ context.Context, e *plugin.Settings) error {
		e.NoAutoCompaction = true // The gateway manages the context.
		return nil
	}))
	h.Register(plugin.On(addWorkers))
	h.Register(plugin.On(liftHeaderTimeout))
	warnOfBypass := sync.OnceFunc(func() {
		h.Warn("Lore cannot read Bedrock's and Vertex AI's own protocols, so those calls go straight to the provider, " +
			"with no memory and no automatic compaction")
	})
	h.Register(plugin.On(func(ctx context.Context, e *plugin.HTTPRequest) error {
		if !hasEndpoint(e.HTTP.URL) {
			warnOfBypass()
			return nil
		}
		g, err := finder.find(ctx, h, options.Command)
		if err != nil {
			err = warnNoGateway(ctx, h, err)
			if ctx.Err() == nil {
				h.Fail(err)
			}
			return err
		}
		l.addHeaders(ctx, h, e, g)
		l.reroute(e, g)
		return nil
	}))
	return nil
}

// warnNoGateway warns the user that no gateway was found, unless ctx has ended, and returns
// the error to report.
func warnNoGateway(ctx context.Context, h plugin.Host, err error) error {
	if ctx.Err() != nil {
		return err
	}
	err = fmt.Errorf("there is no Lore gateway, so requests go straight to the providers, with no memory: %w", err)
	h.Warn(err.Error())
	return err
}

func addWorkers(_ context.Context, e *plugin.Agents) error {
	for id, description := range workers {
		agent := e.ByID[id] // A user may have given it a model.
		agent.Description = description
		agent.Mode = "subagent"
		agent.Hidden = true
		e.ByID[id] = agent
	}
	return nil
}

// liftHeaderTimeout leaves the gateway time for its own work before it answers.
func liftHeaderTimeout(_ context.Context, e *plugin.ModelRequest) error {
	if id := e.Model.ProviderID; id == "openai" || id == "openai-codex" {
		e.HeaderTimeout = 0
	}
	return nil
}
