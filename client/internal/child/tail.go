package child

import (
	"bytes"
	"fmt"
	"io"
)

// maxTail is how much of a program's output is kept.
const maxTail = 2 << 10

// tail keeps the end of a program's output. Read it only once the program has ended.
type tail struct {
	text []byte
	// copy, if set, gets all of it.
	copy io.Writer
	// ready, if set, gets the URL of the first ready line.
	ready chan string
	found bool
}

func (t *tail) Write(p []byte) (int, error) {
	if t.copy != nil {
		_, _ = t.copy.Write(p) // A broken log must not stop the server.
	}
	t.text = append(t.text, p...)
	if t.ready != nil && !t.found {
		if match := readyLine.FindSubmatch(t.text); match != nil {
			t.found = true
			t.ready <- string(match[1])
		}
	}
	t.text = t.text[max(0, len(t.text)-maxTail):]
	return len(p), nil
}

// quote returns the output as the end of an error's text.
func (t *tail) quote() string {
	if text := bytes.TrimSpace(t.text); len(text) > 0 {
		return fmt.Sprintf(", after printing %q", text)
	}
	return ""
}
