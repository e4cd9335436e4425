package tests

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

const roundsPerSession = 4

// soakScript answers prompts of the form "KIND ID". A call appends the id to a
// file, and is made only if the history lacks it. So an id that is there twice
// shows a host that ran a call again, or forgot one that it ran.
func soakScript(r *scripted.Request) scripted.Reply {
	kind, id, _ := strings.Cut(r.Prompt(), " ")
	effect := "echo " + id + " >> effects; "
	called := slices.ContainsFunc(r.Messages, func(m scripted.Message) bool {
		return len(m.Calls) > 0 && strings.HasPrefix(gjson.Get(m.Calls[0].Arguments, "command").Str, effect)
	})
	switch {
	case kind == "effect" && !called:
		return rig.Shell(effect + "sleep 0.02")
	case kind == "stubborn" && !called:
		return rig.Shell(effect + "trap '' TERM; (setsid sleep 600 >/dev/null 2>&1 &); sleep 0.3")
	}
	return scripted.Reply{Text: strings.SplitAfter("This reply takes a little while.", " "), Pace: 3 * time.Millisecond}
}

// load is what the soak's clients share.
type load struct {
	ctx          context.Context
	t            *testing.T
	site         *rig.Site
	acknowledged atomic.Int64
	finishing    atomic.Bool

	mu       sync.Mutex
	sessions []*sessionRecord
}

// await returns when n more prompts have been acknowledged.
func (l *load) await(host *rig.Host, n int64) {
	goal := l.acknowledged.Load() + n
	rig.Until(l.t, "prompts are acknowledged", func() bool {
		return l.acknowledged.Load() >= goal || host.Ended() || l.t.Failed()
	})
	if host.Ended() || l.t.Failed() {
		l.t.Fatal("the load broke off")
	}
}

func (l *load) evidence() evidence {
	for _, r := range l.sessions {
		s := l.site.Session(r.id)
		r.journal, r.messages = s.Journal(), s.Messages().Array()
		for _, event := range s.Log() {
			r.replayed = append(r.replayed, event.Raw)
		}
	}
	return evidence{sessions: l.sessions, effects: strings.Fields(l.site.Read("effects"))}
}

// until repeats step until it is done. It never ends the test, since it runs on
// the clients' goroutines.
func (l *load) until(what string, step func() bool) {
	if !rig.Eventually(func() bool { return l.ctx.Err() != nil || l.t.Failed() || step() }) {
		l.t.Errorf("gave up waiting until %s", what)
	}
}

// call repeats a request until some host answers it, with one of the statuses.
func (l *load) call(method, path string, body rig.Object, statuses ...int) (reply rig.Reply) {
	l.until(method+" "+path+" is answered", func() bool {
		var err error
		if reply, err = l.site.Try(method, path, body); err == nil && !slices.Contains(statuses, reply.Status) {
			l.t.Errorf("%s %s: status %d: %s", method, path, reply.Status, reply.Raw)
		}
		return err == nil
	})
	return reply
}

// soakClient works through sessions, one at a time.
type soakClient struct {
	*load
	name   string
	random *rand.Rand
}

func (c *soakClient) run() {
	for n := 0; !c.finishing.Load() && c.ctx.Err() == nil && !c.t.Failed(); n++ {
		r := &sessionRecord{id: fmt.Sprintf("ses_%s_%d", c.name, n)}
		c.call("POST", "/api/session", rig.Object{"id": r.id}, http.StatusOK)
		stopFollowing := c.follow(r)
		for range roundsPerSession {
			c.round(r)
		}
		stopFollowing()
		c.mu.Lock()
		c.sessions = append(c.sessions, r)
		c.mu.Unlock()
	}
}

func (c *soakClient) round(r *sessionRecord) {
	for range 1 + c.random.IntN(2) {
		c.prompt(r)
	}
	if c.random.IntN(3) == 0 {
		time.Sleep(time.Duration(c.random.Int64N(int64(100 * time.Millisecond))))
		c.call("POST", "/api/session/"+r.id+"/interrupt", nil, http.StatusOK)
	}
	c.until(r.id+" comes to rest", func() bool { return c.nudge(r.id) })
}

func (c *soakClient) prompt(r *sessionRecord) {
	id := fmt.Sprintf("msg_%s_%d", r.id, len(r.acknowledged))
	kind := []string{"text", "text", "effect", "effect", "stubborn"}[c.random.IntN(5)]
	body := rig.Object{"id": id, "text": kind + " " + id, "delivery": []string{"steer", "queue"}[c.random.IntN(2)]}
	send := func() bool {
		return c.call("POST", "/api/session/"+r.id+"/prompt", body, http.StatusOK, http.StatusConflict).Status == http.StatusOK
	}
	c.until(id+" is admitted", func() bool {
		if send() {
			return true
		}
		c.nudge(r.id) // It is quarantined.
		return false
	})
	r.acknowledged = append(r.acknowledged, id)
	c.acknowledged.Add(1)
	if c.random.IntN(4) == 0 {
		send() // As a client does that missed the answer.
	}
}

// nudge does what the session's status asks of a person, and reports whether it
// is at rest. Input that is pending but not parked must run with no help.
func (c *soakClient) nudge(id string) bool {
	status := c.call("GET", "/api/troupe/session/"+id, nil, http.StatusOK).Get("data")
	switch state := status.Get("state").Str; {
	case state == "unknown", state == "quarantined", state == "idle" && status.Get("parked").Int() > 0:
		c.call("POST", "/api/troupe/session/"+id+"/resume", rig.Object{"release": true}, http.StatusOK)
	case state != "idle" || status.Get("pending").Int() > 0:
	case status.Get("background").Exists():
		c.call("POST", "/api/session/"+id+"/interrupt?all=true", nil, http.StatusOK)
	default:
		return true
	}
	return false
}

// follow reads a session's log as it grows, resuming after each kill. The
// function that it returns reads the rest, and stops.
func (c *soakClient) follow(r *sessionRecord) (stop func()) {
	after := ""
	read := func(ctx context.Context, follow bool) error {
		path := fmt.Sprintf("/api/experimental/session/%s/log?follow=%t%s", r.id, follow, after)
		return c.site.Stream(ctx, path, func(id string, event gjson.Result) {
			if event.Get("type").Str != "log.synced" {
				after, r.followed = "&after="+id, append(r.followed, event.Raw)
			}
		})
	}
	ctx, cancel := context.WithCancel(c.ctx)
	var follower sync.WaitGroup
	follower.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			_ = read(ctx, true) // Kills break it.
		}
	})
	return func() {
		cancel()
		follower.Wait()
		c.until("the log of "+r.id+" is read", func() bool { return read(c.ctx, false) == nil })
	}
}
