package users

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity/token"
)

// voter is one of three nodes, with the other two as its peers.
type voter struct {
	*node
	others map[string]*node
	// lost has the nodes that reach no other.
	lost *sync.Map
}

func (v voter) Others() []string {
	var addresses []string
	for address := range v.others {
		addresses = append(addresses, address)
	}
	return addresses
}

func (v voter) Voters() ([]string, int) { return v.Others(), 1 }

func (v voter) Ask(_ context.Context, address string, q Question) bool {
	_, lost := v.lost.Load(v.node)
	_, otherLost := v.lost.Load(v.others[address])
	return !lost && !otherLost && v.others[address].Answer(q)
}

// duringElection runs a test with three voters that all know a token, and whose log has no leader.
func duringElection(t *testing.T, test func(t *testing.T, a, b, c voter, secret string)) {
	synctest.Test(t, func(t *testing.T) {
		journal, lost := openJournal(t), new(sync.Map)
		x, y, z := newNode(t, journal), newNode(t, journal), newNode(t, journal)
		x.add("ada")
		_, secret := x.issue("ada", NewToken{})
		a := voter{x, map[string]*node{"b": y, "c": z}, lost}
		b := voter{y, map[string]*node{"a": x, "c": z}, lost}
		c := voter{z, map[string]*node{"a": x, "b": y}, lost}
		for _, v := range []voter{a, b, c} {
			must(t, v.check(secret))
			v.Connect(v)
			v.stall.Store(int64(time.Minute))
		}
		t.Cleanup(func() { pass(agreeTimeout) })
		test(t, a, b, c, secret)
	})
}

func TestTokensOutlastTheLossOfAVoterExceptOnThatOne(t *testing.T) {
	duringElection(t, func(t *testing.T, a, _, c voter, secret string) {
		kept, ended := a.hold(secret, true), c.hold(secret, true)
		c.lost.Store(c.node, true)
		pass(2 * time.Second)
		wantError(t, "a stream on the lost voter", context.Cause(ended), session.ErrUnavailable)
		wantError(t, "a request to it", c.check(secret), session.ErrUnavailable)

		must(t, kept.Err())
		began := time.Now()
		must(t, a.check(secret))
		if waited := time.Since(began); waited > 0 {
			t.Errorf("a request to another has waited for %v", waited)
		}
	})
}

func TestANodeThatHasReadNoUserKnowsTheirRightsWithoutAQuorum(t *testing.T) {
	inCluster(t, func(t *testing.T, a, b *node) {
		a.add("ada")
		b.stall.Store(int64(time.Second))
		_, err := b.Rights("ada")
		must(t, err)
	})
}

func TestARevocationWaitsForMostVotersAndThenHoldsOnAll(t *testing.T) {
	duringElection(t, func(t *testing.T, a, b, c voter, secret string) {
		stream := c.hold(secret, true)
		// Until b hears of it, b and c agree that the token is good.
		time.AfterFunc(3*time.Second, func() { _ = b.follow() })
		_, err := a.Revoke(t.Context(), "ada", secret)
		must(t, err)
		a.lost.Store(a.node, true)

		pass(1800 * time.Millisecond)
		wantError(t, "a stream on the voter that has not heard", context.Cause(stream), session.ErrUnavailable)
		must(t, c.follow())
		c.stall.Store(0)
		pass(time.Minute)
		wantError(t, "once it has", c.check(secret), token.ErrUnknown)
	})
}
