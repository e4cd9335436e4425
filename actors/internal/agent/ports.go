package agent

import (
	"context"

	"github.com/troupe/troupe/actors/internal/agent/history"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/directory/confine"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/tool/outputs"
	"github.com/troupe/troupe/internal/workspace"
)

// Ports are a runner's only ways to the world outside its session's state.
type Ports struct {
	Workspace workspace.Handle
	// Place is what the workspace offers: agents, commands, skills, plugins and MCP servers.
	Place      directory.Place
	Overlaps   Overlaps
	Executor   exec.Executor
	Sandboxes  *confine.Resolver
	Outputs    outputs.Folder
	Models     Models
	Transcript Transcript
	Approvals  Approvals
	Sessions   op.Sessions
}

// A Resolver returns the ports of a session. It is the one place that decides which files,
// processes and keys a session gets. They are those of its own user, whoever has asked.
//
// Coordinators call it too, so it must not block or touch a file.
type Resolver func(info *session.Info) Ports

// Transcript is a session's stored messages. [store.Store] documents the methods.
type Transcript interface {
	history.Source
	Check(owner store.Owner) error
	PutBlobs(owner store.Owner, in session.Input) (session.Input, error)
	PutFile(owner store.Owner, f session.File) (session.File, error)
}

// Models are the models that a session may call.
type Models interface {
	// Config returns the config with the keys that the session's user has now. Coordinators call it
	// too: it waits for nothing but the journal, and for that only after a change.
	Config() *config.Config
	// Prepare resolves a model just before a call. It may wait for the catalogue or a local server.
	Prepare(ctx context.Context, ref session.ModelRef) (*model.Endpoint, error)
	NewConversation(endpoint *model.Endpoint) *model.Conversation
}

// Approvals are the approvals that people have saved with "always".
type Approvals interface {
	List(user, project string) ([]session.Approval, error)
}

// Overlaps tells what other sessions do to a workspace while a tool call runs.
// [overlap.Watcher] documents the methods.
type Overlaps interface {
	Watch(id, message, root, realRoot string, target session.Target) error
	Collect(id string) ([]session.Overlap, error)
	Recall(id, root, realRoot string, began session.Millis) ([]session.Overlap, error)
}
