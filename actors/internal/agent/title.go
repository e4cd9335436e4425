package agent

import (
	"context"
	"errors"
	"strings"
	"unicode"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/agent/history"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/model"
)

const (
	maxTitleRunes = 100
	// titleSourceBytes is how much of the first prompt a title is written from.
	titleSourceBytes = 4 << 10
)

// Title writes a title for the session, with stepModel unless the title agent has a model
// of its own. If it fails, the result has no title but still has the usage to be paid for.
func (rt *Runtime) Title(ctx context.Context, scope Scope, stepModel session.ModelRef) lifecycle.TitleWritten {
	r := rt.newRunner(scope)
	r.slotLag = titleLag
	var written lifecycle.TitleWritten
	writer, err := r.hiddenAgent(ctx, titleKind, stepModel)
	if err == nil {
		written.Model = writer.endpoint.Ref
		written.Title, written.Usage, err = r.title(ctx, writer)
	}
	if err != nil {
		r.Log.Debug("cannot write a title", zap.String("session", r.Owner.Session), zap.Error(err))
	}
	return written
}

func (r *runner) title(ctx context.Context, writer *hiddenAgent) (string, session.Usage, error) {
	first, err := r.reader().FirstPrompt()
	if err != nil {
		return "", session.Usage{}, err
	}
	message := "Write the title for a conversation that begins with this message:\n\n" + history.Clip(first, titleSourceBytes)
	var usage session.Usage
	for attempt := 1; ; attempt++ {
		answer, spent, err := writer.ask(ctx, message, func(string) {})
		usage = usage.Plus(spent)
		firstLineWhole := errors.Is(err, errCutOff) && strings.Contains(answer, "\n")
		if err == nil || firstLineWhole {
			return cleanTitle(answer), usage, nil
		}
		failed, _ := errors.AsType[*model.Error](err)
		if failed == nil || !failed.Retryable || attempt >= r.Policy.MaxAttempts {
			return "", usage, err
		}
		if err := clock.Sleep(ctx, r.Clock, r.retryDelay(attempt)); err != nil {
			return "", usage, err
		}
	}
}

// cleanTitle returns the first line of an answer, without quotes or markup, and shortened.
func cleanTitle(answer string) string {
	line, _, _ := strings.Cut(answer, "\n")
	words := strings.FieldsFunc(line, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	title := []rune(strings.Trim(strings.Join(words, " "), "\"“”*# "))
	if len(title) > maxTitleRunes {
		title = append(title[:maxTitleRunes-1], '…')
	}
	return string(title)
}
