package workload

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/troupe/troupe/bench/internal/client"
	"github.com/troupe/troupe/bench/internal/provider"
)

const (
	answerDeltas = 50
	notesFile    = "notes.txt"
	notesEnd     = "the last line of the notes"
)

// answer has no two deltas alike, so that a lost or misplaced one shows.
var answer = func() (deltas []string) {
	for i := range answerDeltas {
		deltas = append(deltas, fmt.Sprintf(" word%d", i))
	}
	deltas[0] = strings.TrimSpace(deltas[0])
	return deltas
}()

var readNotes = []provider.Call{{Tool: "read", Arguments: `{"path":"` + notesFile + `"}`, Want: notesEnd}}

func makeWorkspace(dir string) error {
	notes := strings.Repeat("a line of notes for the model to read\n", 9) + notesEnd + "\n"
	return errors.Join(os.Mkdir(dir, 0o755), os.WriteFile(filepath.Join(dir, notesFile), []byte(notes), 0o644))
}

// readScript is the standard turn: one read call, then the answer, with no pauses.
func readScript() *provider.Script { return &provider.Script{Calls: readNotes, Deltas: answer} }

func readTurn(ctx context.Context, s *client.Session) error { return s.Run(ctx, readScript()) }

// streaming is a set of turns, one for each session, that stream until released is closed.
type streaming struct {
	sessions []*client.Session
	turns    []*client.Turn
	pace     time.Duration
	released chan struct{}
}

func paceFlag(f Flags, pace time.Duration) *time.Duration {
	return f.Duration("pace", pace, time.Millisecond, time.Minute, "the time between a stream's deltas")
}

// stream returns once text has come from all the sessions.
func (t *Trial) stream(ctx context.Context, sessions []*client.Session, pace time.Duration) (*streaming, error) {
	n := len(sessions)
	if err := checkSockets(n, n); err != nil {
		return nil, err
	}
	s := &streaming{sessions: sessions, turns: make([]*client.Turn, n), pace: pace, released: make(chan struct{})}
	if err := t.each(ctx, "starting streams", n, setupWorkers, s.start); err != nil {
		started := 0
		for _, turn := range s.turns {
			if turn != nil && len(turn.Script.Asked()) > 0 {
				started++
			}
		}
		return nil, fmt.Errorf("%d of %d streams reached the model: %w", started, n, err)
	}
	return s, nil
}

func (s *streaming) start(ctx context.Context, i int) (err error) {
	script := &provider.Script{Deltas: answer, Pace: s.pace, Until: s.released}
	if s.turns[i], err = s.sessions[i].Prompt(ctx, script); err != nil {
		return err
	}
	return s.turns[i].Streaming(ctx)
}

// finish lets the answers end, and waits for the turns to succeed.
func (t *Trial) finish(ctx context.Context, s *streaming) error {
	close(s.released)
	return t.each(ctx, "ending streams", len(s.turns), 1, func(ctx context.Context, i int) error {
		return s.turns[i].Wait(ctx)
	})
}
