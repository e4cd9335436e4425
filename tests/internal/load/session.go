package load

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/tests/internal/rig"
)

// Session is one client's work in one session.
type Session struct {
	record
	load   *Load
	random *rand.Rand

	stopFollowing func()
	cursor        string // where the followed log goes on, as part of a query
}

func (s *Session) round() {
	kinds := []string{"text", "text", "effect", "effect", "stubborn"}
	if s.load.Durable {
		kinds[0] = "job"
	}
	for range 1 + s.random.IntN(2) {
		s.Prompt(kinds[s.random.IntN(len(kinds))])
	}
	if s.random.IntN(3) == 0 {
		time.Sleep(time.Duration(s.random.Int64N(int64(100 * time.Millisecond))))
		s.load.Call("POST", "/api/session/"+s.id+"/interrupt", nil, http.StatusOK)
	}
	s.AwaitIdle()
}

// Prompt returns the id of a prompt of that kind for [Script], once it is acknowledged.
func (s *Session) Prompt(kind string) (id string) {
	id = fmt.Sprintf("msg_%s_%d", s.id, len(s.acknowledged))
	body := rig.Object{"id": id, "text": kind + " " + id, "delivery": []string{"steer", "queue"}[s.random.IntN(2)]}
	send := func() bool {
		return s.load.Call("POST", "/api/session/"+s.id+"/prompt", body, http.StatusOK, http.StatusConflict).Status == http.StatusOK
	}
	s.load.until(id+" is admitted", func() bool {
		if send() {
			return true
		}
		s.resumeIfNeeded() // It is quarantined.
		return false
	})
	s.acknowledged = append(s.acknowledged, id)
	s.load.acknowledged.Add(1)
	if s.random.IntN(4) == 0 {
		send() // As a client does that missed the answer.
	}
	return id
}

// AwaitIdle returns once the session has nothing left to do.
func (s *Session) AwaitIdle() {
	idle := s.load.until(s.id+" is idle", s.resumeIfNeeded)
	if !idle {
		status, _ := s.load.site.Try("GET", "/api/troupe/session/"+s.id, nil)
		s.load.t.Logf("its status: %s\nthe processes: %v", status.Raw, s.load.site.Processes())
	}
}

// resumeIfNeeded resumes a held session and stops its background work, as a person would.
// It reports whether the session is idle. Pending input that is not parked must run unaided.
func (s *Session) resumeIfNeeded() bool {
	status := s.load.Status(s.id)
	switch state := status.Get("state").Str; {
	case state == "unknown", state == "quarantined", state == "idle" && s.awaitsResume(status):
		s.load.Call("POST", "/api/troupe/session/"+s.id+"/resume", rig.Object{"release": true}, http.StatusOK)
	case state != "idle" || status.Get("pending").Int() > 0 || status.Get("background.#(awaited==true)").Exists():
		// It is still at work.
	case status.Get("background").Exists():
		s.load.Call("POST", "/api/session/"+s.id+"/interrupt?all=true", nil, http.StatusOK)
	default:
		return true
	}
	return false
}

// awaitsResume reports whether an idle session has input that is not meant to wake it: what
// an interrupt has parked, or the news of a job that has ended after one.
func (s *Session) awaitsResume(status gjson.Result) bool {
	if status.Get("parked").Int() > 0 {
		return true
	}
	if status.Get("pending").Int() == 0 || status.Get("info.outcome").Str == "succeeded" {
		return false
	}
	inbox := s.load.Call("GET", "/api/session/"+s.id+"/inbox", nil, http.StatusOK)
	return inbox.Get("data.0").Exists() && !inbox.Get(`data.#(type!="synthetic")`).Exists()
}

// follow reads the log as it grows, and resumes whenever it breaks. On a cluster
// it also breaks it by itself, to take its cursor to the next node.
func (s *Session) follow() {
	ctx, cancel := context.WithCancel(s.load.ctx)
	done := make(chan struct{})
	s.stopFollowing = func() { cancel(); <-done }
	timeout := rig.Timeout
	pause := 10 * time.Millisecond
	if s.load.cluster != nil {
		timeout = firstTimeout / 2
		pause = clusterPause
	}
	s.load.followers.Go(func() {
		defer close(done)
		for ; ctx.Err() == nil; time.Sleep(pause) {
			s.read(ctx, timeout, true)
		}
	})
}

// read reports whether it came to the log's end.
func (s *Session) read(ctx context.Context, timeout time.Duration, follow bool) (synced bool) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	path := fmt.Sprintf("/api/experimental/session/%s/log?follow=%t%s", s.id, follow, s.cursor)
	// Faults break the stream, and the next read goes on from the cursor.
	_ = s.load.site.Stream(ctx, path, func(id string, event gjson.Result) {
		if event.Get("type").Str == "log.synced" {
			synced = true
		} else {
			s.cursor = "&after=" + id
			s.followed = append(s.followed, event.Raw)
		}
	})
	return synced
}

// Close reads the rest of the log, and stops following it.
func (s *Session) Close() {
	s.stopFollowing()
	var timeout time.Duration
	s.load.until("the log of "+s.id+" is read", func() bool {
		timeout += firstTimeout
		return s.read(s.load.ctx, timeout, false)
	})
}
