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
	// lastWordsBytes is how much of its output a process's failure quotes.
	lastWordsBytes = 400
)

// output takes what a process prints.
type output struct {
	log     *slog.Logger
	flood   int
	flooded func(error)

	mu    sync.Mutex
	since time.Time
	bytes int
	last  []byte
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.since) >= outputWindow {
		o.since, o.bytes = time.Now(), 0
	}
	room := maxLoggedBytes - o.bytes
	o.bytes += len(b)
	if text := strings.TrimSpace(string(b[:max(0, min(room, len(b)))])); text != "" {
		o.log.Info("a plugin printed", "text", term.Clean(text))
	}
	if 0 <= room && room < len(b) {
		o.log.Warn("a plugin prints too much, so the rest of this minute's output is dropped")
	}
	if o.bytes > o.flood {
		o.flooded(fmt.Errorf("the plugin printed more than %d MiB in a minute", o.flood>>20))
	}
	o.last = append(o.last, b[max(0, len(b)-lastWordsBytes):]...)
	o.last = o.last[max(0, len(o.last)-lastWordsBytes):]
	return len(b), nil
}

// lastWords returns the end of the output, as the end of a message.
func (o *output) lastWords() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	if words := strings.TrimSpace(string(o.last)); words != "" {
		return " after printing: " + term.Line(words, lastWordsBytes)
	}
	return ""
}
