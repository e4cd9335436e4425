package turn

import (
	"bufio"
	"io"
	"strconv"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/cmd/troupe/internal/report"
	"github.com/troupe/troupe/internal/base/term"
)

// rejection is the answer to a request when there is nobody to ask. Its feedback
// lets the turn go on.
func rejection(r session.Request) session.Answer {
	feedback := "This run has no terminal, so nobody can approve the call. Go on without it, and say what was left undone."
	if len(r.Questions) > 0 {
		feedback = "This run has no terminal, so nobody can answer. Use your own judgement, and say what you assumed."
	}
	return session.Answer{Decision: session.Reject, Feedback: feedback}
}

// dialog asks a person about one request, a line at a time.
type dialog struct {
	request   session.Request
	choices   [][]string
	rejecting bool
}

// prompt returns what to show before the next line is read.
func (d *dialog) prompt() string {
	r := d.request
	switch {
	case d.rejecting:
		return "Tell the model what to do instead, or press Enter to end the turn: "
	case len(r.Questions) == 0 && len(r.Save) > 0:
		return report.Request(r) + "\n[o]nce, [a]lways (" + term.Clean(strings.Join(r.Save, ", ")) + ") or [r]eject: "
	case len(r.Questions) == 0:
		return report.Request(r) + "\n[o]nce, [a]lways or [r]eject: "
	}
	q := r.Questions[len(d.choices)]
	hint := "A number, or your own answer: "
	switch {
	case len(q.Options) == 0:
		hint = "Your answer: "
	case q.Multiple:
		hint = "Numbers with commas, or your own answer: "
	}
	return report.Question(q) + "\n" + hint
}

// feed takes a line, and returns the answer once it is complete.
func (d *dialog) feed(line string) (_ session.Answer, done bool) {
	line = strings.TrimSpace(line)
	switch questions := d.request.Questions; {
	case d.rejecting:
		return session.Answer{Decision: session.Reject, Feedback: line}, true
	case line == "":
		return session.Answer{}, false
	case len(questions) > 0:
		d.choices = append(d.choices, Choose(questions[len(d.choices)], line))
		return session.Answer{Decision: session.Once, Choices: d.choices}, len(d.choices) == len(questions)
	}
	switch strings.ToLower(line) {
	case "o", "once", "y", "yes":
		return session.Answer{Decision: session.Once}, true
	case "a", "always":
		return session.Answer{Decision: session.Always}, true
	case "r", "reject", "n", "no":
		d.rejecting = true
	}
	return session.Answer{}, false
}

// Choose reads a person's answer to q: an option by its label or its number,
// several with commas if q allows that, or else the text as it is.
func Choose(q session.Question, text string) []string {
	if label, ok := option(q, text); ok {
		return []string{label}
	}
	if !q.Multiple {
		return []string{text}
	}
	var labels []string
	for word := range strings.SplitSeq(text, ",") {
		label, ok := option(q, strings.TrimSpace(word))
		if !ok {
			return []string{text}
		}
		labels = append(labels, label)
	}
	return labels
}

// option tries labels first, since they may be numbers themselves.
func option(q session.Question, word string) (label string, ok bool) {
	for _, o := range q.Options {
		if strings.EqualFold(o.Label, word) {
			return o.Label, true
		}
	}
	if n, err := strconv.Atoi(word); err == nil && 1 <= n && n <= len(q.Options) {
		return q.Options[n-1].Label, true
	}
	return "", false
}

// keyboard reads a line only when one is wanted, since a job in the background
// is stopped as soon as it reads its terminal.
type keyboard struct {
	scanner *bufio.Scanner
	// line is not nil during a read. It is closed at the end of the input.
	line chan string
}

func newKeyboard(r io.Reader) *keyboard {
	if r == nil {
		return &keyboard{}
	}
	return &keyboard{scanner: bufio.NewScanner(r)}
}

func (k *keyboard) present() bool { return k.scanner != nil }

// startRead starts to read a line, unless a read is in progress.
func (k *keyboard) startRead() {
	if k.line != nil {
		return
	}
	line := make(chan string, 1)
	scanner := k.scanner
	k.line = line
	go func() {
		defer close(line)
		if scanner.Scan() {
			line <- scanner.Text()
		}
	}()
}
