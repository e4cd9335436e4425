package agent

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/internal/agent/hooks"
	"github.com/troupe/troupe/actors/internal/agent/toolbox"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/secret"
	"github.com/troupe/troupe/internal/tool"
	"github.com/troupe/troupe/internal/tool/permission"
	"github.com/troupe/troupe/internal/workspace"
)

// A tool call takes several runners, because each stage is journaled before the next:
//
//  1. If a plugin hooks tool calls, it sees the call: [lifecycle.CallHooked].
//  2. The call is planned and checked against the rules. It may have to ask a person
//     ([lifecycle.CallAsks]), after which this stage is repeated.
//  3. A call with effects says that it is ready to start: [lifecycle.CallCleared].
//  4. The tool runs ([lifecycle.CallFinished]) or a subagent is to ([lifecycle.CallDelegates]).
//
// A runner that reattaches to a command begins in the middle of the last stage.
//
// Each runner starts from the top, and goes as far as the journaled state lets it.

// CallOutcome is the result of one stage of a tool call.
type CallOutcome struct {
	Command lifecycle.Command
	// Cut says that a cancel has ended the call. Command is then a
	// [lifecycle.CallFinished] with the output so far.
	Cut bool
	// Lost, if set, says why nobody saw the call's command finish, or is an [ErrUnsaved].
	// Command is then as for Cut.
	Lost error
	// News is for [Runtime.WatchJob]. It is set if the call has left a job whose end the
	// model has asked to hear of.
	News News
}

// News waits for the end of a job, and returns what the model is to be told.
type News = tool.News

// Job returns the job that the call has left running in its tree. If it is nil, the caller
// must stop the tree.
func (o CallOutcome) Job() *session.Job {
	finished, _ := o.Command.(lifecycle.CallFinished)
	return finished.Job
}

// call is one stage of a tool call.
type call struct {
	runner
	lifecycle.RunCall
	// tree is zero until the call's start is journaled.
	tree Tree

	plugins *plugins.Location
	offered *profile.Profile
	agent   *profile.Agent
	rules   permission.Layers
	saved   func() ([]session.Approval, error)
	// planned is the sandbox of the call's processes, which a later change of rights leaves as it is.
	planned *policy.Policy
	// toolName is set once the tool is known to exist.
	toolName string
	// succeeded is set once the tool has run without an error, whatever plugins make of that.
	succeeded bool
	// ran is set once the tool may have had effects, and attached if an earlier runner has started it.
	ran, attached bool
	// notice is for the stage's report.
	notice *lifecycle.Notice
	// claim holds room for a file that the tool has read.
	claim *inflight.Claim
}

var errCancelledFromOutside = errors.New("its context was cancelled from outside")

// RunCall does the next stage of a tool call. tree is that of e.Marker, or zero if e has none.
// An error means that the runner is lost, except for [exec.ErrDetached].
func (rt *Runtime) RunCall(ctx context.Context, scope Scope, e lifecycle.RunCall, tree Tree) (CallOutcome, error) {
	c := &call{runner: rt.newRunner(scope), RunCall: e, tree: tree}
	start := time.Now()
	defer func() { c.claim.Release() }()
	outcome, err := c.run(ctx)
	if err != nil {
		return CallOutcome{}, err
	}
	handedOver := func() bool { return tree.leaving() && ctx.Err() != nil }
	finished, ok := outcome.Command.(lifecycle.CallFinished)
	if ok && !handedOver() {
		c.observe(ctx, start, finished.Result.Failure, outcome.Cut)
		outcome = c.withFiles(ctx, outcome, finished)
		if !errors.Is(outcome.Lost, ErrUnsaved) {
			return outcome, nil
		}
	}
	if handedOver() {
		tree.Detach() // The cancel may have cut a hook or a checkpoint short, so the next runner makes the result.
		return CallOutcome{}, exec.ErrDetached
	}
	return outcome, nil
}

// withFiles adds to the report on a call what that has done to the workspace.
func (c *call) withFiles(ctx context.Context, outcome CallOutcome, finished lifecycle.CallFinished) CallOutcome {
	switch {
	case !c.started():
	case c.Place.Managed():
		return c.settle(ctx, outcome, finished)
	default:
		finished.Snapshot = c.snapshotAfter(ctx, finished.Job, c.takeSnapshot)
		finished.Notice = c.notice
		outcome.Command = finished
	}
	return outcome
}

// started reports whether the call has effects, and its start is journaled.
func (c *call) started() bool { return c.Marker != "" }

// manual reports whether the user has made the call, and not a model.
func (c *call) manual() bool { return c.State.Step().Manual }

func (c *call) run(ctx context.Context) (CallOutcome, error) {
	if c.Reattach && !c.neverForked(ctx) {
		return c.reattach(ctx)
	}
	var err error
	c.plugins, err = c.awaitPlugins(ctx)
	if err != nil {
		return c.failedInPlugins(ctx, err), nil
	}
	if input, due := c.beforeHookInput(); due {
		hooked, err := c.runBeforeHook(ctx, input)
		if err != nil {
			return c.failedInPlugins(ctx, err), nil
		}
		return CallOutcome{Command: hooked}, nil
	}
	plan, err := c.plan(ctx)
	if err != nil {
		return c.failed(ctx, err), nil
	}
	request, err := c.authorize(ctx, plan)
	switch {
	case err != nil || ctx.Err() != nil:
		return c.failed(ctx, err), nil //nolint:nilerr // A call's failure is its outcome.
	case request != nil:
		return CallOutcome{Command: lifecycle.CallAsks{Ticket: c.Ticket, Request: *request}}, nil
	case plan.Delegate != nil:
		return c.delegate(ctx, plan.Delegate), nil
	case !c.Repeatable && !c.started():
		return c.clear(ctx, plan), nil
	case c.tree.Durable && !plan.Durable:
		return c.failed(ctx, c.toolChanged()), nil
	}
	if err := c.CheckOwner(); err != nil {
		return CallOutcome{}, err
	}
	return c.execute(ctx, plan)
}

// failed is the outcome of a call that err or a cancel has ended before its tool ran.
func (c *call) failed(ctx context.Context, err error) CallOutcome {
	if ctx.Err() != nil {
		return CallOutcome{Command: lifecycle.CallFinished{Ticket: c.Ticket}, Cut: true}
	}
	return CallOutcome{Command: c.finished(session.Result{}, err)}
}

// failedInPlugins is failed for an error that may carry a plugin's metadata.
func (c *call) failedInPlugins(ctx context.Context, err error) CallOutcome {
	if ctx.Err() != nil {
		return c.failed(ctx, err)
	}
	return CallOutcome{Command: c.finished(plugins.FailureOf(err))}
}

// plan finds the tool and the rules, and has the tool check its input.
func (c *call) plan(ctx context.Context) (*tool.Plan, error) {
	catalog, agent, err := c.Place.Agent(c.State.Step().Agent)
	if err != nil {
		return nil, err
	}
	c.offered = catalog.Profile
	c.agent = agent
	t := c.findTool(ctx, catalog)
	if t == nil {
		return nil, c.unknownTool(ctx, catalog)
	}
	if c.Repeatable && !toolbox.Repeatable(t) {
		return nil, c.toolChanged()
	}
	c.toolName = t.Name
	input, ok := c.Call.Input()
	if !ok {
		const format = "The call did not run, because its arguments are not a JSON object. " +
			"Call it again with one. They began: %.200q"
		return nil, &session.Failure{Type: session.FailureToolInput, Message: fmt.Sprintf(format, c.Call.Arguments)}
	}
	if err := c.loadRules(ctx); err != nil {
		return nil, err
	}
	env, err := c.toolEnv(ctx, c.offered.Location, c.tree.Tree)
	if err != nil {
		return nil, err
	}
	c.planned = env.Sandbox
	env.Call = c.Call.ID
	env.Agent = agent.ID
	env.Message = c.Ticket.Message
	env.MaxOutput = c.offered.Ceilings.OutputBytes
	env.Reserve = c.reserve
	env.Live = c.Live
	env.Durable = c.tree.Durable
	env.Leaving = c.tree.Leaving
	env.Rules = c.rules
	env.Formatters = c.offered.Formatters
	env.Judge = c.judgeWhileRunning
	env.Named = skillFolders(c.offered)
	env.BeforeShell = hooks.BeforeShell(c.plugins, c.started() && c.needsGuards())
	return workspace.Read(ctx, env.Directory, func() (*tool.Plan, error) { return t.Plan(env, c.withLocalPaths(input)) })
}

func (c *call) toolChanged() error {
	return fmt.Errorf("the tool %s has changed since this call was made; call it again", c.Call.Tool)
}

func (c *call) findTool(ctx context.Context, catalog plugins.Catalog) *tool.Tool {
	if c.manual() {
		return c.Tools.Find(c.Call.Tool) // Plugins change only the tools that models get.
	}
	// Most calls need no MCP server, and do not wait for one.
	if t := (toolbox.Set{Tools: catalog.Tools}).Find(c.Call.Tool); t != nil {
		return t
	}
	return c.allTools(ctx, catalog).Find(c.Call.Tool)
}

// toolEnv returns where a tool runs. tree is nil for one that may start no process.
func (r *runner) toolEnv(ctx context.Context, at workspace.Location, tree exec.Tree) (*tool.Env, error) {
	sandbox, err := r.sandbox(ctx)
	if err != nil {
		return nil, err
	}
	return &tool.Env{
		User:      r.State.Info.User,
		Session:   r.Owner.Session,
		Directory: at.Directory,
		Root:      at.Root,
		DataDir:   r.DataDir,
		Sandbox:   sandbox,
		MaxOutput: r.Config.Limits.ToolOutputBytes,
		Outputs:   r.Outputs,
		Processes: tree,
		Shell: &tool.ShellConfig{
			Path:    r.Config.Shell.Path,
			Wrapper: r.Config.Shell.Wrapper,
			Timeout: r.Config.Shell.Timeout,
			Env:     r.Executor.Environ(),
		},
	}, nil
}

// skillFolders returns the folders of the skills from outside the workspace, whose
// files the model is told to read.
func skillFolders(p *profile.Profile) []string {
	var folders []string
	for _, skill := range p.Skills {
		if filepath.IsAbs(skill.Path) && !strings.HasPrefix(skill.Path, p.Location.Root+"/") {
			folders = append(folders, filepath.Dir(skill.Path))
		}
	}
	return folders
}

func (c *call) execute(ctx context.Context, plan *tool.Plan) (CallOutcome, error) {
	c.ran = true
	result, err := c.runTool(ctx, plan)
	c.succeeded = err == nil
	if errors.Is(err, exec.ErrDetached) {
		return CallOutcome{}, err
	}
	if tool.OutcomeLost(err) && ctx.Err() == nil {
		return CallOutcome{Command: c.finished(result, err), Lost: err}, nil
	}
	if err != nil && ctx.Err() != nil {
		// The lifecycle says what a cancel means, unless the tool reports a failure of its own.
		if _, own := errors.AsType[*session.Failure](err); !own {
			err = nil
		}
		result.Files = nil // The lifecycle keeps only the text of a call that was cut short.
		return CallOutcome{Command: c.finished(result, err), Cut: true}, nil
	}
	if errors.Is(err, context.Canceled) {
		return CallOutcome{}, errCancelledFromOutside
	}
	result, err = c.runAfterHook(ctx, result, err)
	result = c.storeFiles(ctx, result)
	job, refusal := c.claimJob(ctx, plan)
	if refusal != nil {
		result.Output = append(result.Output, "The processes that this call left running were stopped. "+refusal.Error())
	}
	finished := c.finished(result, err)
	if plan.Reads != "" && finished.Result.Failure == nil {
		finished.Result.Instructions = c.folderInstructions(ctx, plan.Reads)
	}
	if job == nil {
		return CallOutcome{Command: finished}, nil
	}
	finished.Job = job
	return CallOutcome{Command: finished, News: plan.News}, nil
}

func (c *call) runTool(ctx context.Context, plan *tool.Plan) (session.Result, error) {
	if plan.Attaches {
		return plan.Run(ctx)
	}
	if err := c.checkApproved(ctx, plan); err != nil {
		return session.Result{}, err
	}
	if plan.Background {
		if err := c.countJob(ctx); err != nil {
			return session.Result{}, err
		}
	}
	return plan.Run(ctx)
}

// finished returns the report on a call that has ended, redacted and cut to the limits.
func (c *call) finished(result session.Result, err error) lifecycle.CallFinished {
	if failure, ok := errors.AsType[*session.Failure](err); ok {
		result.Failure = failure
	} else if err != nil {
		result.Failure = &session.Failure{Type: session.FailureTool, Message: err.Error()}
	}
	ceilings := c.ceilings()
	result = redactResult(c.Secrets, result)
	result = tool.Limit(result, tool.Bounds{Bytes: ceilings.OutputBytes, Lines: ceilings.OutputLines, Save: c.Outputs.Save})
	return lifecycle.CallFinished{Ticket: c.Ticket, Result: result}
}

// ceilings returns the directory's limits, or the host's if the call has failed before those were known.
func (c *call) ceilings() config.Ceilings {
	if c.offered == nil {
		return c.Config.Ceilings()
	}
	return c.offered.Ceilings
}

// redactResult keeps secrets out of a tool's result: a model may well read the config
// file, and a result goes to every client.
func redactResult(secrets *secret.List, r session.Result) session.Result {
	r.Output = slices.Clone(r.Output)
	for i, block := range r.Output {
		r.Output[i] = secrets.Redact(block)
	}
	if r.Metadata != nil {
		r.Metadata = []byte(secrets.Redact(string(r.Metadata)))
	}
	if r.Failure != nil {
		r.Failure = &session.Failure{Type: r.Failure.Type, Message: secrets.Redact(r.Failure.Message)}
	}
	return r
}

// observe tells the observers of a call that has ended.
func (c *call) observe(ctx context.Context, start time.Time, failure *session.Failure, cut bool) {
	var err error
	if cut {
		err = context.Canceled
	} else if failure != nil {
		err = failure
	}
	for _, o := range c.Observers {
		o.Call(port.Call{Work: c.describeWork(ctx, start, err), ID: c.Call.ID, Tool: c.toolName})
	}
}
