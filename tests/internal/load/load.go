// Package load keeps a site's host or cluster busy while a test injects faults, and then
// checks what the clients saw against the rules of the lifecycle.
//
// Its clients repeat each request until it is answered, and resume a session whose status
// asks for that. Callers must use [Script] as the site's model, and defer [Load.Abort].
package load

import (
	"context"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

const (
	roundsPerSession = 4
	// jobPrefix sets a job's effect apart, since it may overlap the session's later calls.
	jobPrefix = "job_"
	// firstTimeout is how long a cluster's client waits for a node that may be frozen.
	// Each further try waits longer, for the sake of a slow machine.
	firstTimeout = 2 * time.Second
	// clusterPause is added between the tries at a cluster, whose outages are long.
	clusterPause = 100 * time.Millisecond
)

// Script answers prompts of the form "KIND ID". A call appends the id to a
// file, and is made only if the history lacks it. So an id that is there twice
// shows a host that ran a call again, or forgot one that it ran.
//
// The call of the kind "long" runs until the checkout has a file named after the id. The
// others print and exit as their ids say, and that of the kind "job" does so in the background.
func Script(r *scripted.Request) scripted.Reply {
	kind, id, _ := strings.Cut(r.Prompt(), " ")
	effect, alive := "echo "+id+" >> effects; ", "; echo +"+id+" >> effects"
	if kind == "job" {
		effect = "echo " + jobPrefix + id + " >> effects; "
	}
	begin, end := effect+"echo begun "+id+"; ", fmt.Sprintf("; echo ended %s; exit %d", id, exitCodeOf(id))
	called := slices.ContainsFunc(r.Messages, func(m scripted.Message) bool {
		return len(m.Calls) > 0 && strings.HasPrefix(gjson.Get(m.Calls[0].Arguments, "command").Str, effect)
	})
	switch {
	case kind == "effect" && !called:
		return rig.Shell(begin + "sleep 0.02" + alive + end)
	case kind == "stubborn" && !called:
		return rig.Shell(begin + "trap '' TERM; (setsid sleep 600 >/dev/null 2>&1 &); sleep 0.3" + alive + end)
	case kind == "job" && !called:
		return scripted.Run(scripted.Use("shell", rig.Object{"command": begin + "sleep 0.3" + end, "background": true}))
	case kind == "long" && !called:
		return rig.Shell(effect + "trap '' TERM; until [ -e " + id + " ]; do sleep 0.1" + alive + "; done")
	}
	return scripted.Reply{Text: strings.SplitAfter("This reply takes a little while.", " "), Pace: 3 * time.Millisecond}
}

func exitCodeOf(id string) int  { return int(crc32.ChecksumIEEE([]byte(id)) % 4) }
func outputOf(id string) string { return "begun " + id + "\nended " + id + "\n" }

// Load is what the clients share.
type Load struct {
	// Durable is set, before Start, if commands are to survive every fault but the keeper's death.
	// The load then has background jobs too.
	Durable bool

	t       *testing.T
	site    *rig.Site
	cluster *rig.Cluster
	seed    uint64

	ctx          context.Context
	abort        context.CancelFunc
	clients      sync.WaitGroup
	followers    sync.WaitGroup
	acknowledged atomic.Int64
	finishing    atomic.Bool

	mu           sync.Mutex
	sessions     []*Session
	keeperDeaths []span
}

// New returns a load with no clients. cluster is nil for a single node. The seed
// fixes what is done in each session, but not how the sessions interleave.
func New(t *testing.T, site *rig.Site, cluster *rig.Cluster, seed uint64) *Load {
	l := &Load{t: t, site: site, cluster: cluster, seed: seed}
	l.ctx, l.abort = context.WithCancel(t.Context())
	return l
}

// Start starts clients that work through sessions, and pause between their turns.
func (l *Load) Start(clients int, pause time.Duration) {
	for i := range clients {
		l.clients.Go(func() {
			for n := 0; !l.finishing.Load() && !l.stopped(); n++ {
				s := l.Open(fmt.Sprintf("ses_c%d_%d", i, n))
				for range roundsPerSession {
					s.round()
					time.Sleep(pause)
				}
				s.Close()
			}
		})
	}
}

// Go runs one more client, which Finish and Abort wait for.
func (l *Load) Go(client func()) { l.clients.Go(client) }

// Await returns when n more prompts have been acknowledged. It ends the test if the
// test has failed already, or if broken returns true.
func (l *Load) Await(n int64, broken func() bool) {
	l.t.Helper()
	goal := l.acknowledged.Load() + n
	rig.Until(l.t, "prompts are acknowledged", func() bool { return l.acknowledged.Load() >= goal || broken() || l.stopped() })
	if broken() || l.stopped() {
		l.t.Fatal("the load stopped early")
	}
}

// KillKeeper notes the time that kill takes. Only work that is under way then may be lost.
func (l *Load) KillKeeper(kill func()) {
	from := time.Now()
	kill()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.keeperDeaths = append(l.keeperDeaths, span{from.UnixMilli(), time.Now().UnixMilli()})
}

// Abort stops the clients wherever they are.
func (l *Load) Abort() {
	l.abort()
	l.clients.Wait()
	l.followers.Wait()
}

// Finish lets the clients finish their sessions, and gathers the evidence.
func (l *Load) Finish() Evidence {
	l.finishing.Store(true)
	l.clients.Wait()
	e := Evidence{durable: l.Durable, keeperDeaths: l.keeperDeaths}
	for _, s := range l.sessions {
		if l.cluster != nil {
			// A request that its client gave up on may have taken effect later.
			s.AwaitIdle()
			s.Close()
			for _, n := range l.cluster.Nodes() {
				s.copies = append(s.copies, l.replay(n.Via, "/api/troupe/session/"+s.id))
			}
		}
		s.journal = l.replay(l.site, "/api/troupe/session/"+s.id)
		s.messages = l.Call("GET", "/api/session/"+s.id+"/context", nil, http.StatusOK).Get("data").Array()
		for _, event := range l.replay(l.site, "/api/experimental/session/"+s.id) {
			s.replayed = append(s.replayed, event.Raw)
		}
		e.sessions = append(e.sessions, &s.record)
	}
	if l.stopped() {
		l.t.Fatal("the load stopped early")
	}
	e.effects = strings.Fields(l.site.Read("effects"))
	return e
}

func (l *Load) replay(via *rig.Site, path string) (events []gjson.Result) {
	l.until(path+"/log is read", func() (synced bool) {
		ctx, cancel := context.WithTimeout(l.ctx, rig.Timeout)
		defer cancel()
		events = nil
		// The error adds nothing: the log is whole if its last event is log.synced.
		_ = via.Stream(ctx, path+"/log", func(_ string, event gjson.Result) {
			synced = event.Get("type").Str == "log.synced"
			if !synced {
				events = append(events, event)
			}
		})
		return synced
	})
	return events
}

func (l *Load) stopped() bool { return l.ctx.Err() != nil || l.t.Failed() }

// until repeats step until it is done, and reports whether it was. It never ends the test, since it runs on
// the clients' goroutines.
func (l *Load) until(what string, step func() bool) (done bool) {
	done = rig.Eventually(func() bool {
		if l.stopped() || step() {
			return true
		}
		if l.cluster != nil {
			time.Sleep(clusterPause)
		}
		return false
	})
	if !done {
		l.t.Errorf("gave up waiting until %s", what)
	}
	return done
}

// Call repeats a request until some host answers it, and fails the test unless
// that is with one of the statuses. On a cluster it also repeats after a 503 or 429.
func (l *Load) Call(method, path string, body rig.Object, statuses ...int) (reply rig.Reply) {
	timeout := rig.Timeout
	if l.cluster != nil {
		timeout = firstTimeout
	}
	l.until(method+" "+path+" is answered", func() bool {
		var err error
		if reply, err = l.site.TryFor(timeout, method, path, body); err != nil {
			timeout += firstTimeout / 4
			return false
		}
		if l.cluster != nil && IsRetryable(reply) {
			return false
		}
		if !slices.Contains(statuses, reply.Status) {
			l.t.Errorf("%s %s: status %d: %s", method, path, reply.Status, reply.Raw)
		}
		return true
	})
	return reply
}

// Status returns a session's status, once some host gives it.
func (l *Load) Status(id string) gjson.Result {
	return l.Call("GET", "/api/troupe/session/"+id, nil, http.StatusOK).Get("data")
}

// IsRetryable reports whether a reply asks the client to try again.
func IsRetryable(reply rig.Reply) bool {
	return reply.Status == http.StatusServiceUnavailable || reply.Status == http.StatusTooManyRequests
}

// Open creates a session, and follows its log until Close. Finish includes it in the evidence.
func (l *Load) Open(id string) *Session {
	s := &Session{load: l, record: record{id: id}}
	s.random = rand.New(rand.NewPCG(l.seed, uint64(crc32.ChecksumIEEE([]byte(id)))))
	l.Call("POST", "/api/session", rig.Object{"id": id}, http.StatusOK)
	s.follow()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sessions = append(l.sessions, s)
	return s
}
