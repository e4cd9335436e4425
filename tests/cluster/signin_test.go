//go:build slow

package cluster

import (
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/internal/identity/oidc/oidctest"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestASignInBeginsOnOneNodeAndEndsOnAnother(t *testing.T) {
	t.Parallel()
	issuer := oidctest.Start(t)
	issuer.SignInAs(oidctest.Member("ada", "dev"))
	site := rig.New(t)
	site.Config["oidc"] = issuer.Config()
	nodes := fixtureOf(t, site, site.NewCluster(longLease...)).startAll()

	jar, err := cookiejar.New(nil)
	rig.Must(t, err)
	other, err := url.Parse(nodes[1].URL)
	rig.Must(t, err)
	browser := http.Client{Jar: jar, CheckRedirect: func(next *http.Request, _ []*http.Request) error {
		if next.URL.Path == "/auth/callback" { // As a load balancer might.
			next.URL.Host = other.Host
		}
		return nil
	}}
	page, err := browser.Get(nodes[0].URL + "/auth/login")
	rig.Must(t, err)
	rig.Must(t, page.Body.Close())
	rig.Equal(t, "where the browser ends", page.Status+" "+page.Request.URL.String(), "200 OK "+nodes[1].URL+"/")
	ada := nodes[2].Via.As(jar.Cookies(other)[0].Value)

	for range 3 {
		link := "/auth/connect/" + ada.Call(http.StatusOK, "POST", "/api/pair", nil).Get("code").Str
		var redeemed atomic.Int64
		var racers sync.WaitGroup
		for _, n := range nodes {
			racers.Go(func() {
				if reply, err := n.Via.As("").Try("GET", link, nil); err == nil && reply.Status == http.StatusOK {
					redeemed.Add(1)
				}
			})
		}
		racers.Wait()
		rig.Equal(t, "nodes that have redeemed a code", redeemed.Load(), 1)
	}
}
