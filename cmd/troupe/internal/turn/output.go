package turn

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/cmd/troupe/internal/report"
	"github.com/troupe/troupe/internal/base/term"
)

// noteWidth bounds a line about a failure.
const noteWidth = 300

// entry is one thing that happened in a turn, and one line of the JSON format.
type entry struct {
	Type    string `json:"type"`
	Session string `json:"sessionID"`
	Prompt  string `json:"promptID,omitempty"`
	Task    string `json:"taskID,omitempty"`
	Text    string `json:"text,omitempty"`

	Call     string          `json:"callID,omitempty"`
	Tool     string          `json:"tool,omitempty"`
	Input    json.RawMessage `json:"input,omitempty"`
	Output   string          `json:"output,omitempty"`
	Offset   int64           `json:"offset,omitempty"`
	Metadata json.RawMessage `json:"metadata,omitempty"`

	Attempt int              `json:"attempt,omitempty"`
	At      session.Millis   `json:"at,omitempty"`
	Request *session.Request `json:"request,omitempty"`
	Answer  *session.Answer  `json:"answer,omitempty"`
	Paused  *session.Paused  `json:"paused,omitempty"`
	Error   string           `json:"error,omitempty"`

	// nested marks what a subagent did.
	nested bool
}

func (e entry) indent() string {
	if e.nested {
		return "  │ "
	}
	return ""
}

// The types of entry. A delta may be taken back by a retry; a text is final.
const (
	startEntry    = "start"
	deltaEntry    = "delta"
	textEntry     = "text"
	callEntry     = "call"
	outputEntry   = "output"
	resultEntry   = "result"
	retryEntry    = "retry"
	answeredEntry = "answered"
	endEntry      = "end"

	discardedEntry  = "discarded"
	compactionEntry = "compaction"
	noteEntry       = "note"
	pausedEntry     = "paused"

	reconnectingEntry = "reconnecting"
	skippedEntry      = "skipped"
)

// callKey names a call. Two sessions may use the same id.
type callKey struct{ session, id string }

// printer shows a turn. The answer goes to stdout, and the rest to stderr.
type printer struct {
	stdout, stderr io.Writer
	style          term.Style
	json           bool
	// live prints text as it arrives. Otherwise it waits until it is final.
	live bool
	// onlyResult keeps stdout for a task's result, and prints the model's text to stderr.
	onlyResult bool

	// streamed is true if the current text has been printed live.
	streamed bool
	// open is true if the last line on stdout has no newline yet.
	open     bool
	lastCall callKey
	// shown has the commands whose output is being printed live.
	shown map[callKey]shown
	// outputOpen is true if the last line of that, on stderr, has no newline yet.
	outputOpen bool
	// err is the first failure to write to stdout.
	err error
}

func (p *printer) print(e entry) {
	if p.json {
		if e.Type != deltaEntry && p.err == nil {
			p.err = report.JSON(p.stdout, e)
		}
		return
	}
	switch e.Type {
	case startEntry:
		if p.live {
			p.note(p.style.Dim(term.Clean(e.Session)))
		}
	case deltaEntry:
		if p.live && !p.onlyResult {
			p.streamed = true
			p.write(e.Text)
		}
	case textEntry:
		if p.onlyResult {
			p.note(p.style.Dim(term.Clean(strings.TrimSuffix(e.Text, "\n"))))
		} else if !p.streamed {
			p.write(e.Text)
		}
		p.streamed = false
		p.endLine()
	case callEntry:
		p.call(e)
	case outputEntry:
		p.output(e)
	case resultEntry:
		p.result(e)
	case retryEntry:
		wait := max(0, time.Until(e.At.Time())).Round(100 * time.Millisecond)
		p.warn(fmt.Sprintf("↻ Starting the reply again in %v (attempt %d): ", wait, e.Attempt), e.Error)
		p.streamed = false
	case discardedEntry:
		p.warn("↻ Repeating the step: ", e.Error)
		p.streamed = false
	case compactionEntry:
		if e.Error != "" {
			p.warn("! The context was not compacted: ", e.Error)
		} else {
			p.note(p.style.Dim("≡ Compacted the context."))
		}
	case reconnectingEntry:
		p.warn(fmt.Sprintf("↻ Reconnecting (attempt %d): ", e.Attempt), e.Error)
	case pausedEntry, noteEntry:
		p.note(p.style.Warn("! " + term.Clean(e.Text)))
	case skippedEntry:
		p.warn("! ", e.Error)
	case answeredEntry:
		p.note(p.style.Warn("! " + explainAnswer(*e.Request, *e.Answer)))
	}
}

func (p *printer) end(last report.End) {
	if p.json {
		last.Type = endEntry
		if p.err == nil {
			p.err = report.JSON(p.stdout, last)
		}
		return
	}
	p.endOutputLine()
	p.endLine()
	if p.onlyResult && last.Result != nil && p.err == nil {
		p.err = report.JSON(p.stdout, last.Result)
	}
	if last.Receipt != nil {
		p.note(report.Receipt(*last.Receipt))
	}
}

func (p *printer) call(e entry) {
	p.note(e.indent() + p.style.Bold("› "+report.Call(e.Tool, e.Input)))
	p.lastCall = callKey{e.Session, e.Call}
}

func (p *printer) result(e entry) {
	var lines []string
	finished := p.finishOutput(e)
	if !finished {
		lines = report.Outcome(e.Tool, e.Output, e.Metadata)
	}
	paint := p.style.Dim
	if e.Error != "" {
		lines = []string{"✗ " + term.Line(e.Error, noteWidth)}
		paint = p.style.Bad
	}
	for _, line := range lines {
		p.nameCall(e)
		p.note(e.indent() + paint("  "+line))
	}
}

// nameCall names e's call again if another was printed since. Parallel calls end in any order.
func (p *printer) nameCall(e entry) {
	if key := (callKey{e.Session, e.Call}); p.lastCall != key {
		p.note(e.indent() + p.style.Dim("‹ "+report.Call(e.Tool, e.Input)))
		p.lastCall = key
	}
}

// explainAnswer explains an answer that no person gave.
func explainAnswer(r session.Request, a session.Answer) string {
	subject := report.Subject(r)
	switch {
	case len(r.Questions) > 0:
		return "Told the model that nobody can answer: " + subject
	case a.Decision == session.Reject:
		return "Rejected, with no terminal to ask at and no --auto: " + subject
	}
	return "Approved by --auto: " + subject
}

func (p *printer) write(text string) {
	text = term.Clean(text)
	if text != "" && p.err == nil {
		_, p.err = io.WriteString(p.stdout, text)
		p.open = !strings.HasSuffix(text, "\n")
	}
}

func (p *printer) endLine() {
	if p.open {
		p.write("\n")
	}
}

// warn writes a warning to stderr. It cleans cause, and cuts it to one line.
func (p *printer) warn(prefix, cause string) {
	p.note(p.style.Warn(prefix + term.Line(cause, noteWidth)))
}

// note writes a line to stderr. The caller must have removed control characters.
func (p *printer) note(line string) {
	p.endLine()
	p.endOutputLine()
	fmt.Fprintln(p.stderr, line)
}
