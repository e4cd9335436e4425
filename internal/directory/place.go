package directory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/internal/tool/mcp"
	"github.com/troupe/troupe/plugin"
)

// Place is what one directory offers.
type Place struct {
	offer *Offer
	path  string
}

// At returns what the directory at path offers. It touches no file.
func (o *Offer) At(path string) Place { return Place{offer: o, path: o.Checkouts.Local(path)} }

// Directory returns the directory's path on this node.
func (p Place) Directory() string { return p.path }

// HostProfile returns what the host offers in a directory that has no files of its own.
func (o *Offer) HostProfile() (*profile.Profile, error) { return o.Profiles.Load(o.Checkouts.DataDir) }

// MayHavePlugins is false for a managed workspace in which no plugin can load. That is known
// without its checkout, so what would only run hooks need not wait for one.
func (p Place) MayHavePlugins() bool {
	if !p.Managed() || p.offer.Config.MayTrustManaged() {
		return true
	}
	host, err := p.offer.HostProfile()
	return err != nil || p.offer.Plugins.Configured(host)
}

// Plugins waits for the directory's plugins to load, and returns nil if it has none.
// It fails with [workspace.ErrHung] if the directory does not answer.
func (p Place) Plugins(ctx context.Context) (*plugins.Location, error) {
	return p.offer.Plugins.At(ctx, p.path)
}

// Catalog returns the directory's agents, commands, skills and tools, with all that its
// plugins have added so far. It may read files, but does not wait for plugins.
func (p Place) Catalog() (plugins.Catalog, error) { return p.offer.Plugins.Catalog(p.path) }

// CachedCatalog returns the catalog as it was last read, and whether that is recent enough
// to rely on. It touches no file.
func (p Place) CachedCatalog() (catalog plugins.Catalog, fresh bool) {
	return p.offer.Plugins.Cached(p.path)
}

// MayHook reports whether a plugin hooks events of e's type. It is also true until the
// directory's files have been read and its plugins have loaded. It touches no file.
func (p Place) MayHook(e plugin.Event) bool { return p.offer.Plugins.MayHook(p.path, e) }

// Agent returns the catalog and one of its agents, or the default agent if id is empty.
// Its error is a [*session.Failure].
func (p Place) Agent(id string) (plugins.Catalog, *profile.Agent, error) {
	catalog, err := p.Catalog()
	if err != nil {
		return catalog, nil, &session.Failure{Type: session.FailureWorkspace, Message: err.Error()}
	}
	id = cmp.Or(id, catalog.Profile.DefaultAgent)
	if err := catalog.Profile.CheckAgent(id); err != nil {
		return catalog, nil, &session.Failure{Type: session.FailureConfig, Message: err.Error()}
	}
	agent := catalog.Profile.Agent(id)
	if agent == nil {
		message := fmt.Sprintf("unknown agent %.100q in %s", id, p.path)
		return catalog, nil, &session.Failure{Type: session.FailureNoAgent, Message: message}
	}
	return catalog, agent, nil
}

// CheckAgent refuses a request that names an agent which the directory does not have.
func (p Place) CheckAgent(ctx context.Context, id string) error {
	if id == "" {
		return nil
	}
	if p.Managed() {
		// Should the workspace disable one of the host's agents, the turn says so.
		if host, err := p.offer.HostProfile(); err == nil && host.Agent(id) != nil {
			return nil
		}
	}
	checkout, err := p.Open(ctx)
	if err != nil {
		return err
	}
	defer checkout.Release()
	if _, err := p.Plugins(ctx); err != nil {
		return err
	}
	_, _, err = p.Agent(id)
	if failure, ok := errors.AsType[*session.Failure](err); ok && failure.Type == session.FailureConfig {
		return nil // The turn reports the broken file, and keeps its prompt until that is fixed.
	}
	if err != nil {
		return fmt.Errorf("%w: %w", session.ErrInvalid, err)
	}
	return nil
}

// MCPTools returns the tools of the MCP servers that a profile of this directory allows,
// and a version that changes when the servers' tools do.
func (p Place) MCPTools(ctx context.Context, offered *profile.Profile) (tools []mcp.Tool, version uint64) {
	served, version := p.offer.MCP.Tools(ctx, offered.Location.Directory, offered.MCP)
	// A client may have added a server before a policy denied it.
	denied := func(t mcp.Tool) bool { return offered.Policies.MCP(t.Server) != nil }
	if slices.ContainsFunc(served, denied) {
		served = slices.DeleteFunc(slices.Clone(served), denied)
	}
	return served, version
}

// BeforeFork tells the directory's plugins that a session is about to be forked.
func (p Place) BeforeFork(ctx context.Context, sessionID string) error {
	if !p.MayHavePlugins() {
		return nil
	}
	checkout, err := p.Open(ctx)
	if err != nil {
		return err
	}
	defer checkout.Release()
	loaded, err := p.Plugins(ctx)
	if err != nil {
		return err
	}
	return loaded.Run(ctx, "", &plugin.SessionFork{SessionID: sessionID})
}

// FindSkill returns a skill that a model may load by itself. It is for [tool.Skill].
func (o *Offer) FindSkill(path, id string) (*profile.Skill, bool) {
	offered, err := o.Profiles.Load(path)
	if err != nil {
		return nil, false
	}
	skill := offered.Skill(id)
	if skill == nil || skill.Manual || skill.Err != nil {
		return nil, false
	}
	return skill, true
}
