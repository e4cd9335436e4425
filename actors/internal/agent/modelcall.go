package agent

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/backoff"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/plugin"
)

// The kinds of model call. The last two are also the ids of the hidden agents that make them.
const (
	primaryKind    = "primary"
	titleKind      = "title"
	compactionKind = "compaction"
)

// endpoint resolves the model for one of agent's calls, unless the directory's config
// forbids it. The endpoint of every model call comes from here.
func (r *runner) endpoint(
	ctx context.Context, offered *profile.Profile, agent *profile.Agent, ref session.ModelRef,
) (*model.Endpoint, error) {
	hidden := agent.ID == titleKind || agent.ID == compactionKind
	pickedByUser := r.State.Info.Parent == "" && !hidden
	if err := offered.CheckModel(agent, ref, pickedByUser); err != nil {
		return nil, asFailure(session.FailureConfig, err)
	}
	endpoint, err := r.Models.Prepare(ctx, ref)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return endpoint, asFailure(session.FailureNoModel, err)
}

// header describes a model call to plugins.
func (r *runner) header(kind, agent string, ref session.ModelRef) plugin.Request {
	return plugin.Request{SessionID: r.Owner.Session, Agent: agent, Model: plugins.ModelOf(ref), Kind: kind}
}

func (r *runner) newConversation(endpoint *model.Endpoint, messages []session.Message) *model.Conversation {
	conversation := r.Models.NewConversation(endpoint)
	conversation.Set(messages)
	return conversation
}

// callModel is the one way to a model. It waits for one of the provider's slots first, so
// the call's timeouts start only once it has one.
func (r *runner) callModel(
	ctx context.Context, endpoint *model.Endpoint, c *model.Conversation, p *model.Prompt, onDelta func(model.Delta),
) (reply model.Reply, err error) {
	done, err := r.AdmitCall(ctx, &r.State.Info, func() session.Spend { return c.Most(p) })
	if err != nil {
		return model.Reply{}, err
	}
	defer func() { done(reply.Usage) }()
	slot, err := r.awaitSlot(ctx, endpoint)
	if err != nil {
		return model.Reply{}, err
	}
	defer func() { slot.Release(r.pauseAfter(err)) }()
	if err := r.CheckOwner(); err != nil {
		return model.Reply{}, err
	}
	c.SessionID = r.Owner.Session
	start := time.Now()
	var first time.Time
	reply, err = c.Stream(ctx, p, func(delta model.Delta) {
		if first.IsZero() {
			first = time.Now()
		}
		onDelta(delta)
	})
	for _, o := range r.Observers {
		o.Request(port.Request{
			Work:   r.describeWork(ctx, start, err),
			Model:  c.Model(),
			First:  first,
			Finish: reply.Finish,
			Usage:  reply.Usage,
		})
	}
	return reply, err
}

func (r *runner) retryDelay(attempt int) time.Duration {
	return backoff.Policy{Min: r.Policy.MinRetryDelay, Max: r.Policy.MaxRetryDelay}.Delay(attempt)
}

// streamFailed completes the report on an attempt that err has ended. If err is neither
// the provider's nor a [*session.Failure], the runner is lost, and err is returned
// too. Only the report's usage counts then.
func (r *runner) streamFailed(
	ctx context.Context, header plugin.Request, report lifecycle.StreamFailed, err error,
) (lifecycle.Command, error) {
	if errors.Is(err, lifecycle.ErrNoBudget) {
		report.NoBudget = true
		return report, nil
	}
	if failed, ok := errors.AsType[*model.Error](err); ok {
		report.Failure = failed.Failure
		// A provider may quote the prompt, and a person may have pasted a secret into that.
		report.Failure.Message = r.Secrets.Redact(failed.Failure.Message)
		report.Failure.Body = r.Secrets.Redact(failed.Failure.Body)
		report.Retryable = failed.Retryable
		report.Verdict = r.retryVerdict(ctx, header, report)
		return report, nil
	}
	if failure, ok := errors.AsType[*session.Failure](err); ok {
		report.Failure = *failure
		return report, nil
	}
	return report, err
}

// retryVerdict asks plugins whether and when to try a failed model call again. It returns
// nil if they leave that to the host's policy.
func (r *runner) retryVerdict(ctx context.Context, header plugin.Request, failed lifecycle.StreamFailed) *lifecycle.Verdict {
	loaded, _ := r.awaitPlugins(ctx) // Without plugins, the policy decides.
	if !loaded.Has((*plugin.SessionRetry)(nil)) {
		return nil
	}
	var planned plugin.RetryDecision
	if tries := r.State.Tries(failed.Ticket); failed.Retryable && tries < r.Policy.MaxAttempts {
		delay := max(r.retryDelay(tries), r.Policy.AskedDelay(failed.Failure.RetryAfterMs))
		planned = plugin.RetryDecision{Retry: true, Delay: float64(delay.Milliseconds())}
	}
	e := &plugin.SessionRetry{Request: header, Error: failed.Failure, Attempt: failed.Attempt + 1, Decision: planned}
	if err := loaded.Run(ctx, header.Model.ProviderID, e); err != nil || e.Decision == planned {
		return nil
	}
	delay := time.Duration(min(e.Decision.Delay, math.MaxInt32)) * time.Millisecond
	return &lifecycle.Verdict{Retry: e.Decision.Retry, Delay: delay}
}

// describeWork tells observers of work that has just ended, perhaps with err.
func (r *runner) describeWork(ctx context.Context, start time.Time, err error) port.Work {
	w := port.Work{Session: r.Owner.Session, Start: start, End: time.Now()}
	if r.State.Exec != nil {
		w.Execution = r.State.Exec.ID
	}
	switch {
	case err == nil:
		w.Outcome = session.Succeeded
	case ctx.Err() != nil:
		w.Outcome = session.Interrupted
	default:
		w.Outcome = session.Failed
		w.Failure = failureType(err, session.FailureUnknown)
	}
	return w
}

// failureType returns the type of the failure in err, or fallback if it holds none.
func failureType(err error, fallback string) string {
	if failed, ok := errors.AsType[*model.Error](err); ok {
		return failed.Failure.Type
	}
	if failure, ok := errors.AsType[*session.Failure](err); ok {
		return failure.Type
	}
	return fallback
}
