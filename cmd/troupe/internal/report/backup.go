package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/ops/backup"
)

// How often progress is shown: in place on a terminal, and as a new line elsewhere.
const (
	terminalPace = 500 * time.Millisecond
	logPace      = 5 * time.Second
)

// Meter shows a job's progress, once the job has turned out to be long.
type Meter struct {
	to       io.Writer
	terminal bool
	last     time.Time
	drawn    bool
}

// NewMeter returns a meter for a job that begins now.
func NewMeter(to io.Writer) *Meter { return &Meter{to: to, terminal: term.Is(to), last: time.Now()} }

// Show updates the meter if an update is due. It may be called at any rate.
func (m *Meter) Show(p backup.Progress) {
	pace := logPace
	layout := "%s: %d%%\n"
	if m.terminal {
		pace = terminalPace
		layout = "\r\x1b[K%s: %d%%"
	}
	if time.Since(m.last) >= pace {
		m.last = time.Now()
		m.drawn = m.terminal
		fmt.Fprintf(m.to, layout, term.Clean(p.Task), 100*p.Done/max(p.Total, 1))
	}
}

// Clear takes the meter off a terminal.
func (m *Meter) Clear() {
	if m.drawn {
		fmt.Fprint(m.to, "\r\x1b[K")
	}
}

// Damage returns a line for each fault. The line ends with ifLost if data is lost,
// and with otherwise if not.
func Damage(damaged []backup.Damage, ifLost, otherwise string) string {
	var text strings.Builder
	for _, d := range damaged {
		consequence := otherwise
		if d.Lost {
			consequence = ifLost
		}
		fmt.Fprintf(&text, "%s: %s. %s\n", cmp.Or(d.Stream, "Data outside any session"), d.Problem, consequence)
	}
	return term.Clean(text.String())
}
