// Package directory says what a host offers its sessions in each directory: models,
// agents, commands, skills, MCP servers and plugins.
//
// It guarantees that the methods of [Place] which say so touch no file, so an actor may
// call them while a mount hangs. Listeners hear of every change, and must not block.
//
// A managed workspace is on the disk only while it is open, so callers use [Place.Open] before
// they ask what it offers. [Offer.At] takes its location, and all else goes by this node's path.
package directory

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/directory/confine"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/internal/tool/mcp"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/managed"
	"github.com/troupe/troupe/internal/workspace/vcs"
)

// refreshInterval is how often the model catalogue's age is checked.
const refreshInterval = time.Hour

// Offer is what a host offers in all directories. It is safe for concurrent use.
type Offer struct {
	Config    *config.Config
	Profiles  *profile.Loader
	MCP       *mcp.Pool
	Sandboxes *confine.Resolver
	// Plugins is set by the host after New, because plugins call the host.
	Plugins *plugins.Manager
	// Workspaces and Checkouts are set by the host too, because setup commands need Sandboxes.
	Workspaces *managed.Manager
	Checkouts  workspace.Checkouts

	aliases   aliases
	executor  exec.Executor
	log       *zap.Logger
	listeners sync.Map // of *func(Change)
	// worktreeMu is held while git adds or removes a worktree.
	worktreeMu sync.Mutex
}

// Change says that an MCP server has changed its status or, if Server is empty,
// that the models have changed.
type Change struct {
	identity.Scope
	Server string
}

// New returns what cfg offers.
func New(cfg *config.Config, sandboxes *confine.Resolver, executor exec.Executor, servers mcp.Options) *Offer {
	o := &Offer{Config: cfg, Sandboxes: sandboxes, Profiles: profile.NewLoader(cfg, servers.Logger), log: servers.Logger}
	o.executor = executor
	o.Profiles.Sandboxes = func(user string) profile.Sandboxes { return sandboxes.For(user) }
	servers.OnChange = func(at identity.Scope, server string) {
		at.Directory = o.Show(at.Directory)
		o.announce(Change{at, server})
	}
	cfg.OnChange(func() { o.announce(Change{}) })
	servers.IsMember = func(user string) bool { return sandboxes.For(user).Member() != "" }
	servers.IsShared = sandboxes.Shared
	servers.Sandbox = func(p mcp.Program) (*policy.Policy, error) {
		return sandboxes.For(p.User).Apart(p.Apart).Program(p.Directory, p.Dir, p.Argv)
	}
	o.MCP = mcp.NewPool(servers)
	return o
}

// Checkout returns the way to run the host's own git at the place's location.
func (p Place) Checkout(at workspace.Location) (vcs.Checkout, error) {
	if !at.Git {
		return vcs.Checkout{Location: at}, nil // Package vcs says what is wrong.
	}
	sandbox, err := p.Sandboxes().Git(at)
	if err != nil {
		return vcs.Checkout{}, err
	}
	return vcs.Checkout{Location: at, Executor: p.offer.executor, Sandbox: *sandbox}, nil
}

// Listen calls f with each change, until stop.
func (o *Offer) Listen(f func(Change)) (stop func()) {
	o.listeners.Store(&f, nil)
	return func() { o.listeners.Delete(&f) }
}

func (o *Offer) announce(c Change) {
	for f := range o.listeners.Range {
		(*f.(*func(Change)))(c)
	}
}

// Refresh keeps the model catalogue fresh until ctx ends.
func (o *Offer) Refresh(ctx context.Context) {
	tick := time.NewTicker(refreshInterval)
	defer tick.Stop()
	for ctx.Err() == nil {
		if err := o.Config.Refresh(ctx); err != nil && ctx.Err() == nil {
			o.log.Info("cannot refresh the model catalogue", zap.Error(err))
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
		}
	}
}
