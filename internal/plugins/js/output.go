package js

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/base/term"
)

const (
	outputWindow = time.Minute
	// In each window, output past maxLoggedBytes is dropped. Past maxOutputBytes
	// even dropping it costs the host too much, and the process is ended.
	maxLoggedBytes = 64 << 10
	maxOutputBytes = 256 << 20
	// tailBytes is how much of its output a process's failure quotes.
	tailBytes = 400
)

// output takes what a process prints.
type output struct {
	log        *slog.Logger
	limit      int         // the most bytes in one window
	onExceeded func(error) // called when that is exceeded

	mu    sync.Mutex
	since time.Time
	bytes int
	last  []byte
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.since) >= outputWindow {
		o.since = time.Now()
		o.bytes = 0
	}
	room := maxLoggedBytes - o.bytes
	o.bytes += len(b)
	logged := b[:max(0, min(room, len(b)))]
	if text := strings.TrimSpace(string(logged)); text != "" {
		o.log.Info("a plugin printed", "text", term.Clean(text))
	}
	if 0 <= room && room < len(b) {
		o.log.Warn("a plugin prints too much, so the rest of this minute's output is dropped")
	}
	if o.bytes > o.limit {
		o.onExceeded(fmt.Errorf("the plugin printed more than %d MiB in a minute", o.limit>>20))
	}
	o.last = append(o.last, b[max(0, len(b)-tailBytes):]...)
	o.last = o.last[max(0, len(o.last)-tailBytes):]
	return len(b), nil
}

// tailNote returns the end of the output, worded to be appended to an error message.
func (o *output) tailNote() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	if text := strings.TrimSpace(string(o.last)); text != "" {
		return " after printing: " + term.Line(text, tailBytes)
	}
	return ""
}
