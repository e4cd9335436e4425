package turn

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// asker holds what is needed to answer a turn's requests.
type asker struct {
	auto, shared bool
	// hostAnswers is set for a task whose requests wait for nobody.
	hostAnswers bool
	keyboard    *keyboard
	// dialogs is the queue of requests for the person. The first is on the screen.
	dialogs []*dialog
}

// ask answers a request automatically, or queues it for the person.
func (f *follower) ask(ctx context.Context, r session.Request) error {
	switch {
	case f.hostAnswers:
		return nil
	case f.auto && len(r.Questions) == 0:
		return f.answerAutomatically(ctx, r, session.Answer{Decision: session.Once})
	case !f.keyboard.present():
		return f.handleUnattended(ctx, r)
	}
	f.dialogs = append(f.dialogs, &dialog{request: r})
	if len(f.dialogs) == 1 {
		f.showDialog()
	}
	return nil
}

func (f *follower) showDialog() {
	if len(f.dialogs) > 0 {
		mark := "? "
		if f.dialogs[0].request.Session != f.session {
			mark = "? A subagent asks: "
		}
		f.out.endLine()
		fmt.Fprint(f.out.stderr, f.out.style.Warn(mark)+f.dialogs[0].prompt())
		f.keyboard.startRead()
	}
}

// handleLine takes a line from the person or, if ok is false, the end of their input.
func (f *follower) handleLine(ctx context.Context, line string, ok bool) error {
	f.keyboard.line = nil
	if !ok {
		f.out.note("")
		waiting := f.dialogs
		f.keyboard = newKeyboard(nil)
		f.dialogs = nil
		for _, d := range waiting {
			if err := f.handleUnattended(ctx, d.request); err != nil {
				return err
			}
		}
		return nil
	}
	if len(f.dialogs) == 0 {
		return nil
	}
	defer f.showDialog()
	d := f.dialogs[0]
	answer, done := d.feed(line)
	if !done {
		return nil
	}
	f.dialogs = f.dialogs[1:]
	return f.send(ctx, d.request, answer)
}

// dropDialog drops a request that was answered or withdrawn elsewhere.
func (f *follower) dropDialog(id string) {
	i := slices.IndexFunc(f.dialogs, func(d *dialog) bool { return d.request.ID == id })
	if i < 0 {
		return
	}
	f.dialogs = slices.Delete(f.dialogs, i, i+1)
	if i == 0 {
		f.out.note(f.out.style.Dim("(settled elsewhere)"))
		f.showDialog()
	}
}

// handleUnattended deals with a request that nobody here can answer.
func (f *follower) handleUnattended(ctx context.Context, r session.Request) error {
	if !f.shared {
		return f.answerAutomatically(ctx, r, rejection(r))
	}
	if !f.out.json {
		f.out.note(f.out.style.Dim(fmt.Sprintf("Waiting for a viewer, or for `%s`, to answer a request.", f.command("session approve", r.Session))))
	}
	return nil
}

// answerAutomatically answers in a person's place, and says so.
func (f *follower) answerAutomatically(ctx context.Context, r session.Request, a session.Answer) error {
	f.print(entry{Type: answeredEntry, Request: &r, Answer: &a})
	return f.send(ctx, r, a)
}

func (f *follower) send(ctx context.Context, r session.Request, a session.Answer) error {
	err := f.client.Answer(ctx, r, a)
	if err == nil || HasStatus(err, http.StatusNotFound) || HasStatus(err, http.StatusConflict) {
		return nil // 404 and 409 mean that someone else has answered first.
	}
	return fmt.Errorf("answer the request %s: %w", r.ID, err)
}
