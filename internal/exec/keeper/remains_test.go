package keeper

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/secret"
)

func TestAKeeperThatGivesUpLeavesTheEndsOfTheOutput(t *testing.T) {
	for name, listen := range map[string]bool{"serving": true, "embedded": false} {
		t.Run(name, func(t *testing.T) {
			o := Options{DataDir: t.TempDir(), Listen: listen, Timeout: testTimeout, Secrets: secret.NewList()}
			o.Secrets.Add(nil, []string{"a-long-password"})
			c := newClient(t, o)
			s := start(t, c, "echo a-long-password; seq 100000; "+stay, durable)
			eventually(t, "all is printed", func() bool { return strings.HasSuffix(s.output.String(), "100000\n") })
			whole := s.output.String()
			awaitEnd(t, crash(t, c))

			next := newClient(t, o)
			s = s.attach(next)
			s.fails(exec.ErrKilled)
			got, gap, skipped := s.output.String(), s.output.gapAt, int(s.output.skipped)
			if skipped == 0 || got != whole[:gap]+whole[gap+skipped:] || strings.Contains(got, "a-long-password") {
				t.Errorf("got %d of %d bytes, with %d skipped at %d", len(got), len(whole), skipped, gap)
			}
			next.Release(s.marker)
			if _, err := next.Tree(s.marker).Attach(nil); !errors.Is(err, exec.ErrNotHeld) {
				t.Errorf("Attach after Release: %v", err)
			}
		})
	}
}

func TestRemainsAreBoundedAndGoStale(t *testing.T) {
	r := remains(t.TempDir())
	full := filepath.Join(string(r), "full")
	must(t, os.WriteFile(full, nil, 0o600))
	must(t, os.Truncate(full, maxRemains))
	o := &output{held: newHeld(0, new(atomic.Int64))}
	o.held.add([]byte("text"))
	left := func() bool {
		r.leave(map[string]*output{"new": o})
		_, err := r.replay("new", nil)
		return err == nil
	}
	if left() {
		t.Error("a full folder has taken more")
	}
	must(t, os.Chtimes(full, time.Time{}, time.Now().Add(-maxRemainsAge-time.Hour)))
	if !left() {
		t.Error("a stale file has kept its room")
	}
}
