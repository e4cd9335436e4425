package uplink

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/relay/wire"
)

func (r *rig) dials() []string {
	return look(r.relay, func(s *relayState) []string { return slices.Clone(s.dials) })
}

// outage keeps the host from connecting, until the function that it returns.
func (r *rig) outage() (end func()) {
	r.Helper()
	before := look(r.relay, func(s *relayState) int {
		s.down = true
		s.drop()
		return len(s.dials)
	})
	r.until("a dial", func() bool { return len(r.dials()) > before })
	return func() { r.relay.with(func(s *relayState) { s.down = false }) }
}

func TestAHeartbeatDescribesTheHostAndItsRoots(t *testing.T) {
	r := newRig(t)
	git := filepath.Join(r.options.Directory, ".git")
	must(t, os.Mkdir(git, 0o700))
	must(t, os.WriteFile(git+"/HEAD", []byte("ref: refs/heads/fix\n"), 0o600))
	must(t, os.WriteFile(git+"/config", []byte("[remote \"origin\"]\nurl = https://me:secret@example.com/a.git\n"), 0o600))
	id, archived := r.create(strings.Repeat("é", 300)), r.create("Archived")
	must(t, r.host.Change(r.ctx, archived, session.Changed{Archived: new(true)}))
	for _, n := range []actors.NewSession{{Parent: id}, {ID: "ses_" + strings.Repeat("x", wire.MaxID), Directory: git}} {
		_, err := r.host.Create(r.ctx, n)
		must(t, err)
	}
	r.options.Version, r.options.Timing.Heartbeat = strings.Repeat("v", 40), time.Millisecond
	r.start()
	beat := r.relay.received(wire.TypeHeartbeat)[0]
	equal(t, beat.Sessions, []wire.Session{{
		ID: id, Status: "idle", Title: strings.Repeat("é", 200), GitURL: "https://example.com/a.git", GitBranch: "fix", Platform: beat.Sessions[0].Platform,
	}})
	equal(t, []string{beat.Instance.ProjectName, beat.Instance.Version}, []string{filepath.Base(r.options.Directory), strings.Repeat("v", 32)})
	r.until("heartbeats with no change", func() bool { return len(r.relay.received(wire.TypeHeartbeat)) > 20 })
}

// createMany returns the ids of new sessions, all of them newer than any other.
func (r *rig) createMany(n int) []string {
	r.Helper()
	now := time.Now().UnixMilli()
	r.until("the next millisecond", func() bool { return time.Now().UnixMilli() > now })
	ids := make([]string, n)
	var all sync.WaitGroup
	for i := range ids {
		all.Go(func() {
			info, err := r.host.Create(r.ctx, actors.NewSession{Directory: r.options.Directory})
			ids[i] = info.ID
			if err != nil {
				r.Error(err)
			}
		})
	}
	all.Wait()
	return ids
}

func TestOfVeryManySessionsThoseThatMatterAreClaimed(t *testing.T) {
	r := newRig(t)
	old, asking, busy := r.create("Old"), r.create("Asking"), r.create("Busy")
	r.prompt(asking, "delegate")
	r.prompt(busy, "hold")
	r.until("both", func() bool { return len(r.status(asking).Requests) > 0 && r.said(busy) == "hold | so far" })
	r.createMany(wire.MaxSessions)
	r.start()
	claimed := r.relay.claimed()
	equal(t, len(claimed), wire.MaxSessions)
	equal(t, []string{claimed[old].Status, claimed[asking].Status, claimed[busy].Status}, []string{"", "permission", "busy"})

	r.subscribe(old)
	r.awaitClaim(old, "idle")
	equal(t, len(r.relay.claimed()), wire.MaxSessions)
}

func TestBusySessionsLeaveRoomForTheNewest(t *testing.T) {
	r := newRig(t)
	r.close()
	r.opening.Passive = true // A prompt then makes a session busy at no cost.
	r.open()
	for _, id := range r.createMany(maxStatuses + 1) {
		r.prompt(id, "hi")
	}
	r.createMany(wire.MaxSessions - maxStatuses + 1)
	r.start()
	statuses := map[string]int{}
	for _, claim := range r.relay.received(wire.TypeHeartbeat)[0].Sessions {
		statuses[claim.Status]++
	}
	equal(t, statuses, map[string]int{"busy": maxStatuses, "idle": wire.MaxSessions - maxStatuses})
}

func TestAReconnectKeepsTheIDAndTheNewestFrames(t *testing.T) {
	r, id := connected(t)
	r.subscribe(id)
	end := r.outage()
	r.rename(id, "Meanwhile")
	before := len(r.relay.received(""))
	end()
	if shot := r.event(wire.EventSnapshot, 2); !strings.Contains(string(shot.Data), "Meanwhile") {
		t.Errorf("the new snapshot is %s", shot.Data)
	}
	equal(t, r.relay.received("")[before].Type, wire.TypeHeartbeat)
	equal(t, len(slices.Compact(r.dials())), 1)
}

func TestOnlyTheNewestFramesAwaitAConnection(t *testing.T) {
	relay := newFakeRelay()
	defer relay.Close()
	l := &link{opened: make(chan struct{})}
	for i := range wire.MaxBufferedFrames + 1 {
		l.send(wire.Frame{Type: wire.TypeResponse, ID: fmt.Sprint(i)})
	}
	socket, err := newClient(relay.URL, token).dial(t.Context(), "id")
	must(t, err)
	l.use(&connection{socket: socket})
	must(t, socket.Close(websocket.StatusNormalClosure, ""))
	frames := relay.received("")
	equal(t, []any{len(frames), frames[0].ID}, []any{wire.MaxBufferedFrames, "1"})
}

func TestRedialsBackOffAndResetOnOpen(t *testing.T) {
	var delays []time.Duration
	for i := range 8 {
		delays = append(delays, defaultTiming.Redial.Delay(i+1)/time.Second)
	}
	equal(t, delays, []time.Duration{1, 2, 4, 8, 16, 32, 60, 60})

	r, _ := connected(t)
	logged := func() (delays []any) {
		for _, line := range r.logs.FilterMessage("no connection to the relay").All() {
			delays = append(delays, line.ContextMap()["redial"])
		}
		return delays
	}
	for range 2 {
		before, beats := len(logged()), len(r.relay.received(wire.TypeHeartbeat))
		end := r.outage()
		r.until("three failures", func() bool { return len(logged()) >= before+3 })
		equal(t, logged()[before:before+3], []any{time.Millisecond, 2 * time.Millisecond, 4 * time.Millisecond})
		beats = max(beats, len(r.relay.received(wire.TypeHeartbeat)))
		end()
		r.until("a heartbeat", func() bool { return len(r.relay.received(wire.TypeHeartbeat)) > beats })
	}
}

func TestOnlySomeCloseCodesAreFinal(t *testing.T) {
	r := newRig(t)
	for code, final := range map[websocket.StatusCode]bool{4401: true, 4403: true, 4409: true, 1000: false, 4408: false} {
		r.start()
		before := len(r.dials())
		_ = look(r.relay, func(s *relayState) *websocket.Conn { return s.socket }).Close(code, "bad "+r.options.Token)
		if !final {
			r.until("a dial", func() bool { return len(r.dials()) > before })
			r.stop()
		}
		if err := r.end(); (err != nil) != final || strings.Contains(fmt.Sprint(err), token) {
			t.Errorf("%d: Run returned %v", code, err)
		}
	}
}

func TestASilentRelayIsLeft(t *testing.T) {
	r := newRig(t)
	r.relay.with(func(s *relayState) { s.mute = true })
	r.options.Timing.Silence = 10 * time.Millisecond
	r.run()
	r.until("a close and a dial", func() bool {
		return look(r.relay, func(s *relayState) bool {
			return len(s.dials) > 1 && slices.ContainsFunc(s.closes, func(c websocket.CloseError) bool {
				return c.Code == 4000 && strings.Contains(c.Reason, "activity timeout")
			})
		})
	})
}

func TestARelayThatNeverAcknowledgesIsLeft(t *testing.T) {
	r := newRig(t)
	r.relay.with(func(s *relayState) { s.mute = true })
	r.options.Timing.HeartbeatGap, r.options.Timing.Heartbeat = 0, time.Microsecond
	r.start()
	r.until("a dial", func() bool { return len(r.dials()) > 1 })
}

func TestInvalidFramesAreDropped(t *testing.T) {
	r, _ := connected(t)
	r.relay.with(func(s *relayState) {
		for _, text := range []string{"", "{", `{"type":"command"}`, `{"type":"later"}`, `{"type":"system","event":"session.renamed","data":7}`} {
			must(t, s.socket.Write(t.Context(), websocket.MessageText, []byte(text)))
		}
	})
	r.caughtUp()
	equal(t, len(r.dials()), 1)
}

func TestTheTokenIsInNoError(t *testing.T) {
	relay := newFakeRelay()
	defer relay.Close()
	c := newClient(relay.URL, token)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := c.dial(ended, "id"); err == nil || !strings.Contains(err.Error(), "token=[redacted]") {
		t.Errorf("a dial fails with %v", err)
	}
	if err := c.post(t.Context(), "@"+relay.Listener.Addr().String(), nil, nil); err == nil || !strings.Contains(err.Error(), "not a path") {
		t.Errorf("a post to another host fails with %v", err)
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	for cause, o := range map[string]Options{
		"must begin with": {URL: "relay.example", Token: token},
		"no password":     {URL: "https://me:secret@relay.example", Token: token},
		"query":           {URL: "https://relay.example?token=secret", Token: token},
		"needs a token":   {URL: "https://relay.example"},
		"holds a space":   {URL: "https://relay.example", Token: "a\nsecret"},
	} {
		if err := o.Check(); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v", cause, err)
		}
	}
}
