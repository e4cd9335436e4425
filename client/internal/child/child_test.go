//go:build unix

package child

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// program writes a script. No test here is parallel, since a script that another
// test's child still has open for writing cannot be run.
func program(t *testing.T, version, serve string) Command {
	dir := t.TempDir()
	script := fmt.Sprintf("#!/bin/sh\nif [ \"$1\" = --version ]; then echo '%s'; exit; fi\n%s\n", version, serve)
	if err := os.WriteFile(filepath.Join(dir, "server"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	return Command{Binary: filepath.Join(dir, "server"), Dir: dir, Env: []string{"PATH=" + os.Getenv("PATH")}}
}

func TestStartAndStop(t *testing.T) {
	c := program(t, "thing v2.3.4 (1.0.0)", `trap '' TERM
echo "$* $OPENCODE_PASSWORD [$OPENCODE_SERVER_PASSWORD$TROUPE_PASSWORD] $OPENCODE_CONFIG_CONTENT" >seen
echo 'Server listening on  http://127.0.0.1:4567'
sleep 600`)
	c.Args, c.Env = []string{"--data", "a b"}, append(c.Env, "OPENCODE_PASSWORD=x", "OPENCODE_SERVER_PASSWORD=y", "TROUPE_PASSWORD=z")
	p, err := Start(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	p.Stop()
	seen, _ := os.ReadFile(filepath.Join(c.Dir, "seen"))
	if want := "serve --hostname=127.0.0.1 --port=0 --data a b " + p.Password + " [] {}\n"; string(seen) != want || len(p.Password) != 43 {
		t.Errorf("it saw %q, want %q", seen, want)
	}
	if end := fmt.Sprint(context.Cause(p.Life)); p.URL != "http://127.0.0.1:4567" || end != "signal: killed" {
		t.Errorf("it was at %q, and ended with %q", p.URL, end)
	}
}

func TestStopSendsASecondTERMBeforeItKills(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent []syscall.Signal
		life, end := context.WithCancel(t.Context())
		defer end()
		began := time.Now()
		stop(life, func(s syscall.Signal) {
			sent = append(sent, s)
			if s == syscall.SIGKILL {
				end()
			}
		})
		want := []syscall.Signal{syscall.SIGTERM, syscall.SIGTERM, syscall.SIGKILL}
		if !slices.Equal(sent, want) || time.Since(began) != grace {
			t.Errorf("sent %v in %v", sent, time.Since(began))
		}
	})
}

func TestFailedStartsNameTheirCause(t *testing.T) {
	for want, c := range map[string]Command{
		"its version is 1.14.0":                     program(t, "1.14.0", ""),
		`no version, after printing "what?"`:        program(t, "what?", ""),
		`exit status 3, after printing "no config"`: program(t, "2.0.0", "echo no config >&2; exit 3"),
		"no such file":                              {Binary: filepath.Join(t.TempDir(), "absent")},
	} {
		if _, err := Start(t.Context(), c); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

type onWrite func()

func (f onWrite) Write(p []byte) (int, error) {
	f()
	return 0, io.ErrClosedPipe
}

func TestAStartThatIsGivenUpEndsTheProcess(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c := program(t, "2.0.0", "echo starting >&2; exec sleep 600")
	c.Stderr = onWrite(cancel)
	// Only a process that has ended has its output quoted.
	if _, err := Start(ctx, c); !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "starting") {
		t.Errorf("got %v", err)
	}
}

func TestTheReadyLineMayComeInPieces(t *testing.T) {
	out := &tail{ready: make(chan string, 1)}
	for _, piece := range []string{strings.Repeat("noise\n", maxTail), "server listening on http://127.0.0.1:40", "96\n", "server listening on http://other\n"} {
		fmt.Fprint(out, piece)
	}
	if url := <-out.ready; url != "http://127.0.0.1:4096" || len(out.text) != maxTail {
		t.Errorf("got %q, and kept %d bytes", url, len(out.text))
	}
}
