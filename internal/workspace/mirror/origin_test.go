package mirror

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/secret"
)

const token = "s3cr3t/$(token)-0123456789"

func hasLogin(name, password string) func(*http.Request) bool {
	return func(r *http.Request) bool {
		gotName, gotPassword, _ := r.BasicAuth()
		return gotName == name && gotPassword == password
	}
}

func TestCredentialsInAURLWorkAndStayWithTheHost(t *testing.T) {
	for name, login := range map[string]*url.Userinfo{"password": url.UserPassword("ci", token), "name": url.User(token), "placeholder": url.UserPassword(token, "x")} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.configure("[credential]\nhelper=store\n")
			// This git notes its arguments.
			s.sh(s.dir, fmt.Sprintf(`mkdir bin; printf '#!/bin/sh\necho "$@" >>%s/arguments\nexec %s "$@"' >bin/git; chmod +x bin/git`, s.dir, must(exec.LookPath("git"))))
			password, _ := login.Password()
			host := s.serve(hasLogin(login.Username(), password))
			t.Setenv("PATH", s.dir+"/bin:"+os.Getenv("PATH"))
			s.repo = must(s.Admit("", "http://"+login.String()+"@"+host+"/origin.git"))
			c, _ := s.create("")
			s.sh(c.Dir, "echo two >a.txt")

			first := s.Store
			s.Store = s.newNode()
			_, _, err := s.finish(c, "fix")
			s.ok(err)
			s.want(s.origin, "git show fix:a.txt", "two")
			if text := fmt.Sprint(s.repo, s.config.Secrets("").Redact(token), first.config.Secrets("").Redact(token)); strings.Contains(text, "s3cr3t") {
				t.Errorf("the token shows in %s", text)
			}
			s.want(s.dir, "test -s arguments; grep -rl s3cr3t .. || true", "")

			s.config.Sealer = secret.NewSealer("another")
			_, err = s.Resolve(t.Context(), s.repo, "")
			wantError(t, err, session.ErrInvalid, "a key that this host does not have")
		})
	}
}

func TestTheUsersHelperAnswersAndNobodyIsAsked(t *testing.T) {
	s := newSite(t)
	host := s.serve(hasLogin("ada", "right"))
	resolve := func(login string) error {
		_, err := s.Resolve(t.Context(), must(s.Admit("", "http://"+login+host+"/origin.git")), "")
		return err
	}
	wantError(t, resolve(""), session.ErrInvalid, "credential helper")
	err := resolve("ada:wrong@")
	wantError(t, err, session.ErrInvalid, "no entry with [redacted]")

	s.configure("[credential]\nhelper=store\n")
	s.sh(s.home, "printf 'http://bob:other@"+host+"\nhttp://ada:right@"+host+"\n' >.git-credentials")
	s.ok(resolve("ada@"))
	s.sh(s.home, "echo http://ada:right@"+host+" >.git-credentials")
	s.ok(resolve(""))
}

func TestCreatesAtOnceShareTheirFetches(t *testing.T) {
	s := newSite(t)
	const creates = 50
	var mu sync.Mutex
	asked := 0
	host := s.serve(func(r *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		if r.Method == http.MethodGet {
			asked++
		}
		return true
	})
	s.repo = must(s.Admit("", "http://"+host+"/origin.git"))
	m, release := s.use(s.repo.Key())
	defer release()
	var wg sync.WaitGroup
	s.ok(m.write(t.Context(), func() error {
		for range creates {
			wg.Go(func() {
				if _, err := s.Resolve(t.Context(), s.repo, "main"); err != nil {
					t.Error(err)
				}
			})
		}
		for waiting := 0; waiting <= creates; runtime.Gosched() {
			s.mu.Lock()
			waiting = m.users
			s.mu.Unlock()
		}
		return nil
	}))
	wg.Wait()
	mu.Lock()
	defer mu.Unlock()
	if asked != 2 {
		t.Errorf("the origin had %d connections, want one to list and one to fetch", asked)
	}
}

// The pipe that a cancel closes is the one that the host's death closes.
func TestACancelEndsGitsChildren(t *testing.T) {
	s := newSite(t)
	ctx, cancel := context.WithCancel(t.Context())
	gone := make(chan struct{})
	host := s.serve(func(r *http.Request) bool {
		cancel()
		<-r.Context().Done()
		close(gone)
		return false
	})
	_, err := s.Resolve(ctx, must(s.Admit("", "http://"+host+"/origin.git")), "")
	wantError(t, err, context.Canceled, "")
	<-gone
}
