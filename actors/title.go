package actors

import (
	"context"
	"errors"
	"strings"
	"unicode"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
)

const (
	maxTitleRunes = 100
	// titleSourceBytes is how much of the first prompt a title is written from.
	titleSourceBytes = 4 << 10
)

// writeTitle asks for a title beside the step, if the session has none. What
// fails, or is cut by a cancel or a crash, is tried again with the next turn.
func (c *coordinator) writeTitle(step lifecycle.AskModel) {
	if !c.state.Untitled() || !c.host.config.Titles || c.titling == step.Execution ||
		c.running(func(r *runner) bool { return r.kind == titling }) {
		return
	}
	c.titling = step.Execution
	s, log := c.scene(), c.log()
	c.spawn(&runner{kind: titling}, func(ctx context.Context) any {
		title, err := s.title(ctx, step.Model)
		if err != nil {
			log.Debug("cannot write a title", zap.Error(err))
			title.Title = ""
		}
		return title
	})
}

func (s scene) title(ctx context.Context, fallback session.ModelRef) (written lifecycle.TitleWritten, err error) {
	writer, err := s.aside(ctx, titleRequest, fallback)
	if err != nil {
		return written, err
	}
	first, err := s.host.store.Messages(s.state, store.Page{Before: s.state.Next, Limit: 1, Kind: session.UserMessage})
	if len(first) == 0 {
		return written, errors.Join(err, errors.New("there is no prompt"))
	}
	question := "Write the title for a conversation that begins with this message:\n\n" + clip(first[0].Input.Text, titleSourceBytes)
	policy := &s.host.policy
	for attempt, delay := 1, policy.MinRetryDelay; ; attempt, delay = attempt+1, min(2*delay, policy.MaxRetryDelay) {
		var answer string
		answer, written.Usage, err = writer.ask(ctx, question, func(string) {})
		failed, _ := errors.AsType[*model.Error](err)
		if failed != nil && failed.Passing && attempt < policy.MaxAttempts && s.host.sleep(ctx, delay) {
			continue
		}
		if written.Title = cleanTitle(answer); err == nil && written.Title == "" {
			err = errors.New("the model gave no title")
		}
		return written, err
	}
}

// cleanTitle returns an answer's first line, bare and short.
func cleanTitle(answer string) string {
	line, _, _ := strings.Cut(answer, "\n")
	line = strings.Join(strings.FieldsFunc(line, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
	title := []rune(strings.Trim(line, "\"“”*# "))
	if len(title) > maxTitleRunes {
		title = append(title[:maxTitleRunes-1], '…')
	}
	return string(title)
}
