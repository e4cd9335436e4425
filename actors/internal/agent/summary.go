package agent

import (
	"cmp"
	"context"
	"errors"

	"github.com/troupe/troupe/actors/internal/agent/history"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/model"
)

const (
	// bytesPerToken errs low, so that a budget in bytes fits its tokens.
	bytesPerToken = 3
	// assumedTokens is the window of a model whose limit is not known.
	assumedTokens     = 128_000
	defaultKeepTokens = 16_000
	// maxHalvings bounds how often a transcript is halved to fit the model.
	maxHalvings = 4
)

// Summarise makes one attempt at a compaction. It returns a [lifecycle.Summarised] or a
// [lifecycle.StreamFailed], or an error if the runner is lost.
func (rt *Runtime) Summarise(ctx context.Context, scope Scope, e lifecycle.Summarise) (lifecycle.Command, error) {
	r := rt.newRunner(ctx, scope)
	done, err := r.summarise(ctx, e)
	if err != nil {
		report := lifecycle.StreamFailed{Ticket: e.Ticket, Usage: done.Usage}
		return r.streamFailed(ctx, r.header(compactionKind, compactionKind, e.Model), report, err)
	}
	return done, nil
}

// summarise sends the context as text, and not as a conversation. Text can be cut to fit,
// which matters when it is the conversation's size that the provider has refused.
func (r *runner) summarise(ctx context.Context, e lifecycle.Summarise) (lifecycle.Summarised, error) {
	done := lifecycle.Summarised{Ticket: e.Ticket}
	writer, err := r.hiddenAgent(ctx, compactionKind, e.Model)
	if err != nil {
		return done, err
	}
	window := cmp.Or(usableTokens(r.Config, writer.endpoint), assumedTokens) * bytesPerToken
	entries, err := r.reader().Entries(ctx, window)
	if err != nil {
		return done, asFailure(session.FailureStorage, err)
	}
	if len(entries) == 0 {
		return done, &session.Failure{Type: session.FailureCompaction, Message: "There is nothing to compact."}
	}
	keepBytes := 0
	if !e.Hard {
		keepBytes = min(cmp.Or(r.Config.Compaction.KeepTokens, defaultKeepTokens)*bytesPerToken, window/4)
	}
	done.Keep = entries.FirstKept(keepBytes)

	transcript := history.Clip(entries.Text(), window)
	publish := r.PublishSummary(r.State, e.Message)
	for range maxHalvings + 1 {
		message := "<transcript>\n" + transcript + "\n</transcript>\n\nWrite the summary of this conversation."
		var spent session.Usage
		done.Summary, spent, err = writer.ask(ctx, message, publish)
		done.Usage = done.Usage.Plus(spent)
		failed, _ := errors.AsType[*model.Error](err)
		if failed == nil || failed.Failure.Type != session.FailureOverflow {
			break
		}
		transcript = history.Clip(transcript, len(transcript)/2)
	}
	if err == nil && done.Summary == "" {
		const message = "The model gave an empty summary, so the context is unchanged."
		err = &session.Failure{Type: session.FailureCompaction, Message: message}
	}
	return done, err
}

// usableTokens returns how large a context may grow and still leave room for a step's
// results and the model's reply. It is 0 if the model's limit is not known.
func usableTokens(cfg *config.Config, e *model.Endpoint) int {
	window := cmp.Or(e.MaxInput, e.Context)
	share := int(cfg.Compaction.BufferPercent * float64(window) / 100)
	buffer := cmp.Or(cfg.Compaction.Buffer, share, window/10)
	if e.MaxInput == 0 {
		buffer = max(buffer, min(e.MaxOutput, window/2))
	}
	return max(window-buffer, min(window, 1))
}
