package undo

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace/snapshot"
)

func TestACallWhoseCheckpointIsLostIsNamed(t *testing.T) {
	root := filepath.Join(t.TempDir(), "workspaces", "wsp_"+strings.Repeat("a", 26))
	c := Checkout{Snapshots: snapshot.NewStore(t.TempDir()), Root: root}
	defer c.Snapshots.Close()
	write := func(text string) string {
		if err := os.MkdirAll(root, 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(root, "file"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		id, err := c.Snapshots.Take(t.Context(), root)
		if err != nil {
			t.Fatal(err)
		}
		return id
	}
	step := func(message, start, end string) Step {
		spans := []session.Span{{Call: "call", Start: start, End: end}}
		return Step{message: message, snapshot: &session.Snapshot{Root: root, Spans: spans}}
	}
	first, second, lost := write("1"), write("22"), strings.Repeat("ab", 32)

	work, err := c.Work(t.Context(), []Step{step("msg_1", first, second), step("msg_2", second, lost)}, nil)
	if err != nil {
		t.Fatal(err)
	}
	kept := []session.FileChange{{File: "file", From: first, To: second}}
	named := []session.Unrestored{{Name: "changes by a call of msg_2", Reason: lostCheckpoint}}
	if !slices.Equal(work.Changes(), kept) || !slices.Equal(work.Unrestored(), named) {
		t.Errorf("got the changes %v, and %v", work.Changes(), work.Unrestored())
	}
}
