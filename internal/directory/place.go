package directory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/internal/tool/mcp"
	"github.com/troupe/troupe/plugin"
)

// Place is what one directory offers one user.
type Place struct {
	offer *Offer
	user  string
	path  string
	// nowhere marks the place of a member who has none.
	nowhere bool
}

// At returns what the directory at path offers a user, who is an owner as [identity.Caller.Owner]
// returns it. It touches no file.
func (o *Offer) At(user, path string) Place {
	return Place{offer: o, user: user, path: o.Checkouts.Local(path)}
}

// Of returns the place where a session works, which is its user's, whoever has asked.
func (o *Offer) Of(info *session.Info) Place { return o.At(info.User, info.Directory) }

// User returns the owner of the work that is done here.
func (p Place) User() string { return p.user }

// Scope returns the key of whatever is kept for the place.
func (p Place) Scope() identity.Scope { return identity.Scope{User: p.user, Directory: p.path} }

// Profile returns what the directory's files offer, without what its plugins add.
func (p Place) Profile() (*profile.Profile, error) { return p.offer.Profiles.Load(p.Scope()) }

// Directory returns the directory's path on this node.
func (p Place) Directory() string { return p.path }

// HostProfile returns what the host offers the place's user in a directory that has no files of its own.
func (p Place) HostProfile() (*profile.Profile, error) {
	at := identity.Scope{User: p.user, Directory: p.offer.Checkouts.DataDir}
	if p.Sandboxes().Member() != "" {
		at.Directory = profile.Nowhere
	}
	return p.offer.Profiles.Load(at)
}

// MayHavePlugins is false for a managed workspace in which no plugin can load. That is known
// without its checkout, so what would only run hooks need not wait for one.
func (p Place) MayHavePlugins() bool {
	if !p.Managed() || p.offer.Config.MayTrustManaged() {
		return true
	}
	host, err := p.HostProfile()
	return err != nil || p.offer.Plugins.Configured(host)
}

// Plugins waits for the directory's plugins to load, and returns nil if it has none.
// It fails with [workspace.ErrHung] if the directory does not answer.
func (p Place) Plugins(ctx context.Context) (*plugins.Location, error) {
	return p.offer.Plugins.At(ctx, p.Scope())
}

// Catalog returns the directory's agents, commands, skills and tools, with all that its
// plugins have added so far. It may read files, but does not wait for plugins.
func (p Place) Catalog() (plugins.Catalog, error) { return p.offer.Plugins.Catalog(p.Scope()) }

// CachedCatalog returns the catalog as it was last read, and whether that is recent enough
// to rely on. It touches no file.
func (p Place) CachedCatalog() (catalog plugins.Catalog, fresh bool) {
	return p.offer.Plugins.Cached(p.Scope())
}

// MayHook reports whether a plugin hooks events of e's type. It is also true until the
// directory's files have been read and its plugins have loaded. It touches no file.
func (p Place) MayHook(e plugin.Event) bool { return p.offer.Plugins.MayHook(p.Scope(), e) }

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
		if host, err := p.HostProfile(); err == nil && host.Agent(id) != nil {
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
	served, version := p.offer.MCP.Tools(ctx, offered.Scope(), offered.MCP)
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
func (o *Offer) FindSkill(at identity.Scope, id string) (*profile.Skill, bool) {
	offered, err := o.Profiles.Load(at)
	if err != nil {
		return nil, false
	}
	skill := offered.Skill(id)
	if skill == nil || skill.Manual || skill.Err != nil {
		return nil, false
	}
	return skill, true
}
