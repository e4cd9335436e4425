package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/base/term"
)

const (
	// lineDelay is the pause after each line, for a person to follow.
	lineDelay = 120 * time.Millisecond
	barWidth  = 32
	margin    = "  "
)

// screen narrates the demo. A false claim or a failed write ends its context.
type screen struct {
	out    io.Writer
	style  term.Style
	delay  time.Duration
	done   <-chan struct{}
	fail   context.CancelCauseFunc
	claims int
}

func newScreen(ctx context.Context, out io.Writer, fail context.CancelCauseFunc) *screen {
	s := &screen{out: out, style: term.StyleFor(out), done: ctx.Done(), fail: fail}
	if term.Is(out) {
		s.delay = lineDelay
	}
	return s
}

func (s *screen) write(text string) {
	select {
	case <-s.done:
	default:
		if _, err := io.WriteString(s.out, text); err != nil {
			s.fail(err)
		}
	}
}

func (s *screen) line(text string) {
	s.write(text + "\n")
	select {
	case <-time.After(s.delay):
	case <-s.done:
	}
}

func (s *screen) heading(text string) { s.line("\n" + s.style.Bold(text)) }
func (s *screen) say(text string)     { s.line(margin + text) }
func (s *screen) detail(text string)  { s.say(s.style.Dim(text)) }

// quote shows what a troupe command would print.
func (s *screen) quote(text string) {
	for line := range strings.Lines(text) {
		s.say(s.style.Dim("│ ") + strings.TrimSuffix(line, "\n"))
	}
}

// Write quotes p. It expects whole lines, which is what turn.Run writes unless it is live.
func (s *screen) Write(p []byte) (int, error) {
	if text := strings.TrimSuffix(string(p), "\n"); text != "" {
		s.quote(text)
	}
	return len(p), nil
}

// claim prints a statement with a tick if it holds, and otherwise fails the demo.
func (s *screen) claim(holds bool, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if !holds {
		s.say(s.style.Bad("✗ " + text))
		s.fail(errors.New("a claim of the demo is false: " + text))
		return
	}
	s.claims++
	s.say(s.style.Good("✓ ") + text)
}

// progress redraws a bar, if a person is watching.
func (s *screen) progress(done, total int) {
	if s.delay == 0 {
		return
	}
	full := barWidth * done / total
	s.write(fmt.Sprintf("\r%s%s%s %d/%d", margin,
		s.style.Good(strings.Repeat("█", full)), s.style.Dim(strings.Repeat("░", barWidth-full)), done, total))
	if done == total {
		s.line("")
	}
}
