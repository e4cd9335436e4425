package lifecycle

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/troupe/troupe/actors/session"
)

// CallAsks reports that a call needs an approval, or asks a question. The decision fills
// in the request's ids.
type CallAsks struct {
	Ticket
	Request session.Request
}

func (c CallAsks) decide(d *decision) error {
	if err := d.expect(c.Ticket); err != nil {
		return err
	}
	r := c.Request
	r.ID = d.newID("per_")
	r.Session = d.Info.ID
	r.Message = c.Message
	r.Call = c.Call
	if len(r.Questions) > 0 {
		r.ID = d.newID("frm_")
	}
	d.emit(session.Asked{Request: r})
	return nil
}

// Answer settles an approval or a question.
type Answer struct {
	Request string
	Answer  session.Answer
	By      string
	// Known says that the journal has this request, pending or not.
	Known bool
	// Unjournaled says that a cancel would have work to join that no event shows.
	Unjournaled bool
}

func (c Answer) decide(d *decision) error {
	call := d.asking(c.Request)
	switch {
	case call == nil && c.Known:
		return fmt.Errorf("request %s is %w", c.Request, session.ErrSettled)
	case call == nil:
		return fmt.Errorf("request %s: %w", c.Request, session.ErrNoEntry)
	}
	questions := call.Request.Questions
	if err := checkAnswer(c.Answer, questions); err != nil {
		return fmt.Errorf("%w: %w", session.ErrInvalid, err)
	}
	d.emit(session.Answered{Request: c.Request, Question: len(questions) > 0, Answer: c.Answer, By: c.By})
	rejected := c.Answer.Decision == session.Reject
	switch {
	case rejected && c.Answer.Feedback == "":
		// A rejection without feedback ends the turn. It is journaled as a cancel, so that no
		// restart goes on with the turn.
		d.cancel(session.CancelRequested{By: c.By}, c.Unjournaled)
	case rejected:
		d.settle(call.ID, failed(session.FailureRejected, "%s", c.Answer.Feedback))
	case len(questions) > 0:
		d.settle(call.ID, answersResult(questions, c.Answer.Choices))
	}
	return nil
}

func checkAnswer(a session.Answer, questions []session.Question) error {
	isApproval := len(questions) == 0
	accepted := a.Decision == session.Once || (a.Decision == session.Always && isApproval)
	switch {
	case a.Decision == session.Reject:
		return nil
	case !accepted:
		return fmt.Errorf("this request cannot take the decision %q", a.Decision)
	case len(a.Choices) != len(questions):
		return fmt.Errorf("%d answers to %d questions", len(a.Choices), len(questions))
	}
	for i, q := range questions {
		if !q.Multiple && len(a.Choices[i]) > 1 {
			return fmt.Errorf("the question %q takes one answer", q.Text)
		}
	}
	return nil
}

func answersResult(questions []session.Question, choices [][]string) session.Result {
	lines := []string{"The user answered:"}
	answers := make([][]string, len(questions))
	for i, q := range questions {
		answers[i] = append([]string{}, choices[i]...) // clients expect a list, never null
		answer := "(no answer)"
		if len(choices[i]) > 0 {
			answer = strings.Join(choices[i], ", ")
		}
		lines = append(lines, fmt.Sprintf("- %q: %s", q.Text, answer))
	}
	metadata, _ := json.Marshal(map[string]any{"answers": answers, "truncated": false}) // strings always encode
	return session.Result{Output: []string{strings.Join(lines, "\n")}, Metadata: metadata}
}

func (d *decision) withdrawRequests() {
	for _, r := range d.Requests() {
		d.emit(session.Answered{
			Request:  r.ID,
			Question: len(r.Questions) > 0,
			Answer:   session.Answer{Decision: session.Withdrawn},
		})
	}
}
