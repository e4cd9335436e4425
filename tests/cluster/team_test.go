//go:build slow

package cluster

import (
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/identity/oidc/oidctest"
	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

const mePath = "/api/troupe/me"

// A team is a fixture whose model notes its calls.
type team struct {
	*fixture
	calls   atomic.Int64
	lastKey atomic.Value
}

// The parts share one cluster, which is slow to start. None waits for a lease or an election.
func TestATeamSharesACluster(t *testing.T) {
	rig.NeedNamespaces(t)
	s := &team{fixture: loopbackStage(t)}
	s.Model.Script(func(r *scripted.Request) scripted.Reply {
		s.calls.Add(1)
		s.lastKey.Store(r.Header.Get("Authorization"))
		return s.model.reply(r)
	})
	issuer := oidctest.Start(t)
	issuer.SignInAs(oidctest.Member("ada", "dev"))
	s.Config["oidc"] = issuer.Config()
	s.Config["providers"].(rig.Object)["test"].(rig.Object)["concurrency"] = 1
	s.Config["users"] = rig.Object{"running": 1}
	const variable, nextKey = "TROUPE_SEAL_KEY", "the new key that seals"
	last := s.Nodes()[2] // It has only the cluster's secret, with which it seals.
	for _, n := range s.Others(last) {
		n.Env[variable] = nextKey
	}
	nodes := s.startAll()

	s.checkRevocation()
	ada := s.signInAcrossNodes()
	s.checkPairingRace(nodes[2].Via.As(ada))
	s.checkNewKey("first", last, nodes[1])
	s.checkNewKey("second", nodes[0], last)
	nodes[0].Via.Call(http.StatusConflict, "POST", "/api/troupe/seal/rotate", nil)
	s.checkSharesThroughAStopOf(last)

	last.Env[variable] = nextKey
	s.startAll()
	s.checkRotation()

	alone := nodes[0].Via.As(ada)
	awaitEnd := alone.Listen()
	for _, n := range nodes[1:] {
		n.Process().Kill()
	}
	awaitEnd()
	rig.Until(t, "a node that is alone honours no token", func() bool {
		reply, _ := alone.TryFor(500*time.Millisecond, "GET", mePath, nil)
		return reply.Status != http.StatusOK
	})
}

func (s *team) checkRevocation() {
	nodes := s.Nodes()
	token := nodes[0].Via.Member("cy").Password()
	var streams []func()
	for _, n := range nodes {
		streams = append(streams, n.Via.As(token).Listen())
	}
	nodes[1].Via.Call(http.StatusNoContent, "DELETE", "/api/troupe/user/cy/token/"+token, nil)
	for i, awaitEnd := range streams {
		awaitEnd()
		rig.Until(s.t, "the token is refused", func() bool {
			reply, _ := nodes[i].Via.As(token).Try("GET", mePath, nil)
			return reply.Status == http.StatusUnauthorized
		})
	}
}

// signInAcrossNodes begins a sign-in on one node and ends it on another, and returns its token.
func (s *team) signInAcrossNodes() string {
	nodes := s.Nodes()
	jar, err := cookiejar.New(nil)
	rig.Must(s.t, err)
	other, err := url.Parse(nodes[1].URL)
	rig.Must(s.t, err)
	browser := http.Client{Jar: jar, CheckRedirect: func(next *http.Request, _ []*http.Request) error {
		if next.URL.Path == "/auth/callback" { // As a load balancer might.
			next.URL.Host = other.Host
		}
		return nil
	}}
	page, err := browser.Get(nodes[0].URL + "/auth/login")
	rig.Must(s.t, err)
	rig.Must(s.t, page.Body.Close())
	rig.Equal(s.t, "where the browser ends", page.Status+" "+page.Request.URL.String(), "200 OK "+nodes[1].URL+"/")
	return jar.Cookies(other)[0].Value
}

func (s *team) checkPairingRace(user *rig.Site) {
	for range 3 {
		link := "/auth/connect/" + user.Call(http.StatusOK, "POST", "/api/pair", nil).Get("code").Str
		var redeemed atomic.Int64
		var racers sync.WaitGroup
		for _, n := range s.Nodes() {
			racers.Go(func() {
				if reply, err := n.Via.As("").Try("GET", link, nil); err == nil && reply.Status == http.StatusOK {
					redeemed.Add(1)
				}
			})
		}
		racers.Wait()
		rig.Equal(s.t, "nodes that have redeemed a code", redeemed.Load(), 1)
	}
}

// checkNewKey stores a provider's key through one node, and has another use it.
func (s *team) checkNewKey(key string, via, on *rig.Node) {
	session := s.sessionOn(on)
	via.Via.Call(http.StatusOK, "POST", "/api/troupe/secret", rig.Object{"kind": "key", "name": "test", "value": key})
	session.Prompt("run true")
	session.AwaitHistory(toolHistory("run true"))
	rig.Equal(s.t, "the key", s.lastKey.Load().(string), "Bearer "+key)
}

// checkSharesThroughAStopOf has a node take the only slot and a member's only seat, and stops it.
func (s *team) checkSharesThroughAStopOf(holder *rig.Node) {
	others := s.Others(holder)
	bob := others[0].Via.Member("bob", s.Dir)
	bobsOn := func(n *rig.Node) (session rig.Session) {
		rig.Until(s.t, "a session is placed on "+n.Addr, func() bool {
			session = bob.NewSession()
			return s.Owner(session) == n
		})
		return session
	}
	first, second := bobsOn(holder), bobsOn(others[0])
	admins := others[1].Via.Session(s.sessionOn(others[1]).ID)
	before := s.calls.Load()

	first.Prompt("think on")
	s.awaitStall("think on")
	admins.Prompt("say slot")
	rig.Until(s.t, "the admin's step has begun", func() bool { return admins.Count("step.started") == 1 })
	second.Prompt("say seat")
	rig.Equal(s.t, "the limit", second.Await("waiting").Get("queued.limit").Int(), 1)
	rig.Equal(s.t, "requests at the provider", s.calls.Load()-before, 1)

	holder.Stop()
	admins.AwaitHistory("user: say slot | Done. | succeeded")
	second.AwaitHistory("user: say seat | Done. | succeeded")
	rig.Until(s.t, "the turn that has moved is done", func() bool { return strings.HasSuffix(first.History(), "Done. | succeeded") })
}

func (s *team) checkRotation() {
	rotated := s.Nodes()[0].Via.Call(http.StatusOK, "POST", "/api/troupe/seal/rotate", nil).Get("data")
	rig.Equal(s.t, "a key has been replaced", rotated.Get("previous").Exists(), true)
	for _, n := range s.Nodes() {
		seal := n.Via.Call(http.StatusOK, "GET", "/api/troupe/seal", nil).Get("data")
		rig.Equal(s.t, "key, locked and lacking", seal.Get("[key,locked,lacking]").Raw, `["`+rotated.Get("key").Str+`",[]]`)
	}
}
