package turn

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestReadPrompt(t *testing.T) {
	for _, c := range []struct {
		name, args string
		// The input comes in two halves, each after this delay.
		delay time.Duration
		want  string
	}{
		{"both", "look here", 0, "look here\n\nab"},
		{"slow, once it has begun", "look", stdinTimeout - 1, "look\n\nab"},
		{"silent", "look", time.Hour, "look"},
		{"waited for", "look -", time.Hour, "look\n\nab"},
		{"the whole prompt", "", time.Hour, "ab"},
	} {
		synctest.Test(t, func(t *testing.T) {
			r, w := io.Pipe()
			go func() {
				defer w.Close()
				for _, half := range []string{"a", "b\n"} {
					select {
					case <-time.After(c.delay):
						_, _ = io.WriteString(w, half)
					case <-t.Context().Done():
					}
				}
			}()
			var notes strings.Builder
			got, err := ReadPrompt(t.Context(), strings.Fields(c.args), r, &notes)
			if got != c.want || err != nil || (notes.Len() > 0) != (c.name == "silent") {
				t.Errorf("%s: got %q, %v and the note %q, want %q", c.name, got, err, notes.String(), c.want)
			}
		})
	}
}

func TestPipedInputIsDecodedByItsMark(t *testing.T) {
	for _, input := range []string{"\uFEFFé\r\n", "\xff\xfe\xe9\x00\r\x00\n\x00"} {
		if got, err := ReadPrompt(t.Context(), nil, strings.NewReader(input), io.Discard); got != "é" || err != nil {
			t.Errorf("%q: got %q, %v", input, got, err)
		}
	}
}

func TestBadPrompts(t *testing.T) {
	if _, err := ReadPrompt(t.Context(), []string{" "}, strings.NewReader("\n"), io.Discard); !errors.Is(err, ErrNoPrompt) {
		t.Errorf("blank: %v", err)
	}
	if _, err := ReadPrompt(t.Context(), nil, strings.NewReader(strings.Repeat("x", 32<<20+1)), io.Discard); err == nil {
		t.Error("input over the limit was accepted")
	}
}
