package turn

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// asker holds a turn's requests.
type asker struct {
	auto, shared bool
	keyboard     *keyboard
	// dialogs wait for the person, who is looking at the first.
	dialogs []*dialog
}

// ask settles a request of the turn's, or lines it up for the person.
func (f *follower) ask(ctx context.Context, r session.Request) error {
	switch {
	case f.auto && len(r.Questions) == 0:
		return f.decide(ctx, r, session.Answer{Decision: session.Once})
	case !f.keyboard.present():
		return f.leave(ctx, r)
	}
	if f.dialogs = append(f.dialogs, &dialog{request: r}); len(f.dialogs) == 1 {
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
		f.keyboard.want()
	}
}

// typed takes a line from the person or, if ok is false, the end of their input.
func (f *follower) typed(ctx context.Context, line string, ok bool) error {
	f.keyboard.line = nil
	if !ok {
		f.out.note("")
		waiting := f.dialogs
		f.keyboard, f.dialogs = newKeyboard(nil), nil
		for _, d := range waiting {
			if err := f.leave(ctx, d.request); err != nil {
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

// settled drops a request that was answered or withdrawn elsewhere.
func (f *follower) settled(id string) {
	i := slices.IndexFunc(f.dialogs, func(d *dialog) bool { return d.request.ID == id })
	if i < 0 {
		return
	}
	if f.dialogs = slices.Delete(f.dialogs, i, i+1); i == 0 {
		f.out.note(f.out.style.Dim("(settled elsewhere)"))
		f.showDialog()
	}
}

// leave deals with a request that nobody here can answer.
func (f *follower) leave(ctx context.Context, r session.Request) error {
	if !f.shared {
		return f.decide(ctx, r, unattended(r))
	}
	if !f.out.json {
		f.out.note(f.out.style.Dim("A request waits for a viewer's answer."))
	}
	return nil
}

// decide answers in a person's place, and says so.
func (f *follower) decide(ctx context.Context, r session.Request, a session.Answer) error {
	f.print(entry{Type: answeredEntry, Request: &r, Answer: &a})
	return f.send(ctx, r, a)
}

func (f *follower) send(ctx context.Context, r session.Request, a session.Answer) error {
	err := f.client.Answer(ctx, r, a)
	if err == nil || HasStatus(err, http.StatusNotFound) || HasStatus(err, http.StatusConflict) {
		return nil // Someone else may have been quicker.
	}
	return fmt.Errorf("answer the request %s: %w", r.ID, err)
}
