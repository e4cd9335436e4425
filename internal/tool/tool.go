// Package tool holds the tools that a model can call.
//
// A call has two stages. [Tool.Plan] checks the input and says which
// permissions the call needs, with no effects. [Plan.Run] then does the work.
// The package guarantees that the file tools refuse the data folder (but may read their
// session's kept output), show nothing of a file that read may not, never leave half a file,
// lose no edit to another call in this process, and use bounded memory whatever they are pointed at.
//
// Callers must evaluate every [Plan.Access] before Run, and pass each result through
// [Limit]. An error from either stage is written for the model, and must be handed to it.
package tool

import (
	"context"
	"encoding/json"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/tool/formatter"
	"github.com/troupe/troupe/internal/tool/outputs"
	"github.com/troupe/troupe/internal/tool/permission"
	"github.com/troupe/troupe/plugin"
)

// Tool is something that a model can call.
type Tool struct {
	Name        string
	Description string
	// Parameters is the JSON Schema of the input.
	Parameters json.RawMessage
	// Action is the permission action. Tools may share one.
	Action string
	// Repeatable marks a tool with no effects, which is safe to repeat after a crash.
	Repeatable bool
	// Plan checks the input and says what the call needs. It has no effects,
	// and may be called more than once for a call.
	Plan func(env *Env, input json.RawMessage) (*Plan, error)
}

// Plan is a checked call that has not started.
type Plan struct {
	// Access lists the permissions that the call needs, in the order to ask.
	Access []permission.Access
	// Preview adds what the call would do to p, for a person who is asked about it.
	// The version changes with the files that this depends on. After a Preview, Run
	// does what was shown or fails. It is nil if the call's input shows everything.
	Preview func(ctx context.Context, p *session.Preview) (version string, err error)
	// Writes is the real path of the one file that Run changes, and ChangesNoFile says
	// that there is none. With neither, Run may change anything in the workspace.
	Writes        string
	ChangesNoFile bool
	// Reads is the real path that the read tool shows.
	Reads string
	// Outside lists the real paths outside the workspace that a command is known to use.
	Outside []string
	// Questions is set by the question tool only. Run is then nil, and the
	// answers are the result.
	Questions []session.Question
	// Delegate is set by the subagent tool only. Run is then nil, and the
	// child's reply is the result.
	Delegate *Delegation
	// Background says that Run will start background work.
	Background bool
	// Durable says that Run starts one command, which can outlive the host. See [Env.Durable].
	Durable bool
	// Attaches says that Run starts nothing, and only attaches to such a command. See [Env.Reattach].
	Attaches bool
	// Run does the work. It returns promptly once ctx ends.
	Run func(ctx context.Context) (session.Result, error)
	// News is set by a Run that has started background work. It waits for the end
	// of that work, or of ctx.
	News News
}

// Env is where a call runs.
type Env struct {
	Session, Call string
	// User is the session's.
	User string
	// Agent and Message are those of the call's step.
	Agent, Message string
	// Directory is the session's working directory.
	Directory string
	// Root is the workspace: the checkout's root, or Directory.
	Root string
	// DataDir is the host's data folder. File tools refuse it, through
	// symbolic links too, and searches skip it.
	DataDir string
	// Sandbox is what the call's programs and file tools may reach. Nil confines nothing.
	Sandbox *policy.Policy
	// Rules decide on what comes up only as a call runs: the files of a search or a
	// listing, a redirect, and a command that a plugin has changed.
	Rules permission.Layers
	// Judge, if set, makes the final decision on an access that Rules do not deny. It
	// applies the saved approvals and the plugins' hooks.
	Judge func(ctx context.Context, access permission.Access, effect session.Effect) session.Effect
	// Named holds the folders that the host itself tells the model to
	// read, such as those of skills. Nobody is asked about them for being outside
	// the workspace.
	Named []string
	// MaxOutput is how many bytes of a result the model is shown.
	MaxOutput int
	// Outputs keeps the session's output that is longer than that.
	Outputs outputs.Folder
	// Reserve, if set, waits for room to hold so many bytes until the call's result is stored.
	Reserve func(ctx context.Context, bytes int64) error
	Shell   *ShellConfig
	// Formatters run on a file that has been written or edited.
	Formatters formatter.Config
	// Processes is set only while a call with effects runs.
	Processes exec.Tree
	// Live, if set, is given what a command in the foreground prints.
	Live Live
	// Durable says that the keeper has reserved Processes for the call's command. With Reattach,
	// that command has been started already, and the shell tool only awaits its result.
	Durable, Reattach bool
	// Leaving, if set, ends when the command is to be left running for the next host. A wait for
	// it then fails with [exec.ErrDetached].
	Leaving context.Context
	// BeforeShell, if set, may change a command that is about to start.
	BeforeShell func(context.Context, *plugin.ShellCreate) error
}

// Builtin returns the built-in tools, sorted by name.
func Builtin() []Tool {
	return []Tool{edit(), glob(), grep(), question(), read(), shell(), webfetch(), write()}
}
