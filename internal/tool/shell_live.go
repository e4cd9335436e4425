package tool

import (
	"io"

	"github.com/troupe/troupe/internal/exec"
)

// Live shows clients what a command prints, while it runs. None of its methods waits.
type Live interface {
	// Begin comes first.
	Begin(command string)
	// Add takes the next piece of the output, which is cleaned but not redacted.
	Add(text string)
	// Skip counts bytes that are missing before the next piece.
	Skip(bytes int64)
	// End comes last.
	End()
}

// A liveOutput passes a command's output on, and shows it to clients too.
type liveOutput struct {
	next io.Writer
	live Live // nil if nobody is shown anything
	// pending is a character or an escape sequence that may be incomplete.
	pending []byte
}

// showLive returns a writer for the output of command. The caller must end it.
func (env *Env) showLive(command string, next io.Writer) *liveOutput {
	if env.Live != nil {
		env.Live.Begin(command)
	}
	return &liveOutput{next: next, live: env.Live}
}

func (o *liveOutput) Write(p []byte) (int, error) {
	if o.live != nil {
		o.pending = append(o.pending, p...)
		n := wholeLength(o.pending)
		o.live.Add(cleanOutput(o.pending[:n]))
		o.pending = append(o.pending[:0], o.pending[n:]...)
	}
	return o.next.Write(p)
}

// Skip stands for the middle of a long output, which a replay leaves out.
func (o *liveOutput) Skip(n int64) {
	if o.live != nil {
		o.live.Skip(int64(len(o.pending)) + n)
		o.pending = o.pending[:0]
	}
	if next, ok := o.next.(exec.Skipper); ok {
		next.Skip(n)
	}
}

func (o *liveOutput) end() {
	if o.live != nil {
		o.live.End()
	}
}
