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
	// minHardBytes and maxHardBytes bound the room for a turn's prompts in a compaction that
	// is [lifecycle.Summarise.Hard].
	minHardBytes = 4 << 10
	maxHardBytes = 32 << 10

	summaryRequest = "Write the summary of this conversation."
	briefRequest   = " Keep it very short, since the output limit is low: begin with what remains to be done."
	cutSummaryNote = "\n\n[The summary was cut off here, at the output limit.]"
)

// shrinkFactors say how much smaller a transcript gets each time that the model refuses it
// as too long. They grow, because a limit that is not known may be far below the assumed one.
var shrinkFactors = [...]int{2, 2, 4, 8}

// Summarise makes one attempt at a compaction. It returns a [lifecycle.Summarised] or a
// [lifecycle.StreamFailed], or an error if the runner is lost.
func (rt *Runtime) Summarise(ctx context.Context, scope Scope, e lifecycle.Summarise) (lifecycle.Command, error) {
	r := rt.newRunner(scope)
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
	window := r.windowBytes(writer.endpoint)
	entries, carried, err := r.reader().Entries(ctx, window)
	if err != nil {
		return done, asFailure(session.FailureStorage, err)
	}
	if len(entries) == 0 {
		return done, &session.Failure{Type: session.FailureCompaction, Message: "There is nothing to compact."}
	}
	s := summariser{hiddenAgent: writer, transcript: history.Clip(entries.Text(), window), window: window}
	done.Summary, err = s.write(ctx, r.PublishSummary(r.State, e.Message))
	done.Usage = s.usage
	if err != nil {
		return done, err
	}

	kept, carry := r.planKept(e, entries, s.window)
	if carried.TextOnly && e.Prompts > entries.Prompts() && !e.Hard {
		carry = carried // This turn has had a hard compaction, and would need another.
	}
	carry.Prompts = e.Prompts - kept.Prompts()
	done.Keep = kept.FirstID()
	if carry.Prompts > 0 {
		done.Carry = carry
		done.Shortened, err = r.reader().Shortens(carry, kept)
	}
	return done, asFailure(session.FailureStorage, err)
}

// planKept returns the messages that stay beside a summary, and the room for the turn's
// prompts before them. accepted is how many bytes a request is known to take.
func (r *runner) planKept(e lifecycle.Summarise, entries history.Entries, accepted int) (history.Entries, session.Carry) {
	window := accepted
	if endpoint, err := r.Models.Config().Endpoint(e.Model); err == nil { // The summary may be another model's.
		window = r.windowBytes(endpoint)
	}
	// After an overflow, the real limit is below the context's size, whatever the window says.
	safe := min(window/4, accepted/2, entries.Size()/2)
	budget := min(cmp.Or(r.Config.Compaction.KeepTokens, defaultKeepTokens)*bytesPerToken, window/4)
	switch {
	case e.Hard:
		return nil, session.Carry{Bytes: min(max(safe, minHardBytes), maxHardBytes), TextOnly: true}
	case e.Overflowed:
		budget = min(budget, safe)
	case entries.EndsInCut(): // A model cannot continue a text that it does not see.
		budget = window / 2
	}
	return entries.Kept(budget, r.State.Exec.Continue), session.Carry{Bytes: window / 2}
}

func (r *runner) windowBytes(e *model.Endpoint) int {
	return cmp.Or(usableTokens(r.Config, e), assumedTokens) * bytesPerToken
}

// summariser asks for one compaction's summary, as often as that takes.
type summariser struct {
	*hiddenAgent
	transcript string
	// window is how many bytes the model takes, as far as that is known.
	window int
	usage  session.Usage
}

// write returns the summary. If the first is cut off or empty, it asks once more.
func (s *summariser) write(ctx context.Context, publish func(string)) (string, error) {
	summary, err := s.askToFit(ctx, summaryRequest, publish)
	// Without an automatic compaction the session cannot go on, so a poor one is better than none.
	needed := !s.State.Step().Manual
	if errors.Is(err, errCutOff) || (needed && err == nil && summary == "") {
		s.transcript = history.Clip(s.transcript, s.window/2) // A full context cuts a reply off too.
		summary, err = s.askToFit(ctx, summaryRequest+briefRequest, func(string) {})
	}
	switch {
	case needed && summary != "" && errors.Is(err, errCutOff):
		return summary + cutSummaryNote, nil
	case err == nil && summary == "":
		const message = "The model gave an empty summary, so the context is unchanged."
		return "", &session.Failure{Type: session.FailureCompaction, Message: message}
	}
	return summary, err
}

// askToFit shrinks the transcript until the model accepts it.
func (s *summariser) askToFit(ctx context.Context, request string, publish func(string)) (string, error) {
	for refusals := 0; ; refusals++ {
		summary, usage, err := s.ask(ctx, "<transcript>\n"+s.transcript+"\n</transcript>\n\n"+request, publish)
		s.usage = s.usage.Plus(usage)
		if failureType(err, "") != session.FailureOverflow || refusals == len(shrinkFactors) {
			return summary, err
		}
		s.window = len(s.transcript) / shrinkFactors[refusals]
		s.transcript = history.Clip(s.transcript, s.window)
	}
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
