// Package config finds and loads Troupe's configuration: JSONC with
// OpenCode 2's keys and some of its own.
//
// A config loads whole or not at all. An error names the file, the line and
// the key, and never quotes a secret. A key that nothing reads is an error if
// it may restrict something, and otherwise gets one warning. So supporting a new
// key takes only a call that reads it, from [reader.config].
//
// The host's config is read during [Load] and never afterwards. A workspace's
// config files and Markdown files are read on demand, each into a [Layer].
//
// A file is parsed into a tree of [node] values, which remember their line and
// whether they were read. A [reader] turns nodes into Go values.
//
// A model's endpoint is resolved on first use, from the table in package providers, the
// catalogue of models, and the config, which wins over both. What its server shows of itself
// corrects it later: see [Config.Prepare] and [Config.Call]. The catalogue never changes the
// host of a built-in provider, or of one that the user has given an address.
//
// Callers show the warnings, and change neither a Config nor an endpoint that
// it returns: both are shared.
package config

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity/users"
)

// inlineVar is where the CLI finds an inline config, which may hold keys.
const inlineVar = "OPENCODE_CONFIG_CONTENT"

// Source says where a configuration comes from.
type Source struct {
	// File is the config file, or "" for none. It is an error if it is missing.
	File string
	// Inline is JSONC merged over the file, objects key by key. Its permissions
	// and instructions follow the file's; any other value replaces the file's.
	Inline string
	// Inherit also applies the restrictions in the user's and the system's other
	// config files, including OpenCode's.
	Inherit bool
	// Model is the --model flag: "provider/name" or "provider/name#variant".
	Model string
	// StoredKeys says that users may have stored keys, so that Model needs none of the host's.
	StoredKeys bool
	// CacheDir keeps the catalogue of models. Without one, there is no catalogue.
	CacheDir string
	// ReadOnly leaves CacheDir as it is. A catalogue that is fetched then stays in memory.
	ReadOnly bool
	// Await, if set, lets Load fetch the catalogue when there is no usable default
	// model without it. Load fails if Await ends during that fetch.
	Await context.Context
	// Getenv reads the environment. Nil means [os.Getenv].
	Getenv func(string) string
}

// Config is a loaded configuration. It is safe for concurrent use.
type Config struct {
	// Dir is the config directory: the one that holds the file or, without a
	// file, Troupe's own. It is "" if there is no home directory either.
	Dir string
	// Warnings name, by file and line, what Troupe does not act on.
	Warnings []string
	// Rules are the permission rules, in order.
	Rules []session.Rule
	// Instructions are files for the system prompt. Relative ones are relative
	// to a session's workspace.
	Instructions []string

	// Home is the user's home directory, or "".
	Home string
	// WorktreeHome has a folder for each project's worktrees, unless "worktree" names another.
	// It is not in the data folder, which commands cannot see. It is "" if there is no home.
	WorktreeHome string
	// Snapshots says whether steps record the workspace, for diffs and reverts.
	Snapshots bool
	// Timezone is that of the schedules which name none, or "" for the machine's.
	Timezone string
	// Titles says whether sessions get a title from a model.
	Titles bool

	Compaction Compaction
	Shell      Shell
	Sandbox    Sandbox
	Limits     Limits
	Retry      Retry
	Recovery   Recovery
	Retention  Retention
	Lifecycle  Lifecycle
	Budgets    Budgets
	Workspaces Workspaces
	Users      users.Defaults
	// OIDC is nil if nobody signs in through an issuer.
	OIDC *OIDC
	// Sharing holds, by provider id, the providers that set a concurrency or fallbacks.
	Sharing map[string]Sharing

	// hasUsers says that the config has the key "users".
	hasUsers bool
	registry *registry
	secrets  secrets
	host     hostSettings
}

// Compaction says when a long history is replaced by a summary. A number that
// is not set is 0, which leaves the choice to the host.
type Compaction struct {
	Auto          bool    // compact automatically
	KeepTokens    int     // the latest history, kept word for word
	Buffer        int     // tokens of the context to keep free
	BufferPercent float64 // or as a share of the context, from 1 to under 100
}

// Shell says how the shell tool runs commands.
type Shell struct {
	Path    string        // "" leaves the choice to the tool
	Wrapper []string      // the command that runs the shell, such as a sandbox
	Timeout time.Duration // for a call that names none
}

// Limits bound the host's use of memory, disk and tokens.
type Limits struct {
	RequestBytes     int           // an HTTP request's body
	InFlightBytes    int           // all requests and replies that are in memory at once
	InboxItems       int           // a session's undelivered input
	ModelLineBytes   int           // a line of a model's stream
	ToolOutputBytes  int           // a tool's output, as shown to the model
	Steps            int           // steps in a turn
	Repeats          int           // identical steps in a row
	SubscriberBytes  int           // a subscriber's backlog
	ResidentSessions int           // sessions in memory
	PluginProcesses  int           // JavaScript plugins running, in all directories
	MaxLag           time.Duration // how long ready work may wait before prompts are held back; 0 means no limit
	MinFreeBytes     int           // free disk space below which new work is refused
	SubagentDepth    int           // levels of subagents below a root session
	Subagents        int           // a session's running children
	// These limit the total for one prompt, including all its subagents.
	TreeSubagents int
	TreeSteps     int
	TreeJobs      int
}

// Retry says how often, and how soon, a failed model call is tried again.
type Retry struct {
	Attempts           int
	MinDelay, MaxDelay time.Duration
	// MaxAsked is the longest wait that a provider may ask for. It is zero if the
	// user has set MaxDelay, which then bounds every wait.
	MaxAsked time.Duration
}

// Recovery says which turns continue automatically after a crash.
type Recovery struct {
	Continue bool          // continue even if it is unknown whether a tool call took effect
	MaxAge   time.Duration // older turns wait for a person
}

// Retention says when sessions are deleted automatically.
type Retention struct {
	MaxAge time.Duration // since the last event of a session or its descendants; 0 means never
}

// Lifecycle holds the host's timeouts for stopping work.
type Lifecycle struct {
	Grace          time.Duration // from TERM to KILL
	Drain          time.Duration // for running tools, at shutdown
	Reattach       time.Duration // for the next host, before commands are killed
	PassivateAfter time.Duration // before an idle session leaves memory
}

// Load reads and checks the configuration that s describes.
func Load(s Source) (*Config, error) {
	r := &reader{getenv: s.Getenv}
	if r.getenv == nil {
		r.getenv = os.Getenv
	}
	root, policies, err := r.open(s)
	if err != nil {
		return nil, err
	}
	c := r.config(root)
	c.hasUsers = root.peek("users") != nil
	c.registry.policies = policies
	c.registry.source.open(s, r.getenv)
	if s.Inherit && r.err == nil {
		r.err = c.inherit(s.File)
	}
	r.defaultModel(c, root.get("model"), s)
	c.Sharing = r.sharing(root.get("providers"), c.registry)
	r.refuseDuplicates(root)
	r.checkUnread(root)
	if r.err != nil {
		return nil, r.err
	}
	if s.Inline != "" {
		r.secrets.vars = append(r.secrets.vars, inlineVar)
	}
	c.Warnings = r.warnings
	c.secrets = r.secrets
	return c, nil
}

// open sets the config directory and returns the file merged with the inline config. Their policies
// are read first, so that the inline ones cannot replace the file's.
func (r *reader) open(s Source) (*node, Policies, error) {
	var (
		data []byte
		err  error
	)
	if s.File != "" {
		data, err = readFile(s.File)
		if err == nil {
			r.dir, err = filepath.Abs(filepath.Dir(s.File))
		}
		if err != nil {
			return nil, nil, fmt.Errorf("config file %s: %w", s.File, err)
		}
	} else if home := configHome(r.getenv); home != "" {
		r.dir = filepath.Join(home, "troupe")
	}
	root, err := parse(s.File, data)
	if err != nil {
		return nil, nil, err
	}
	inline, err := parse("inline config", []byte(s.Inline))
	if err != nil {
		return nil, nil, err
	}
	r.noteFiles(root)
	r.noteFiles(inline)
	r.upgradeV1(root)
	r.upgradeV1(inline)
	policies := slices.Concat(r.policies(root), r.policies(inline))
	root.merge(inline)
	return root, policies, nil
}
