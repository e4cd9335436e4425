package httpapi

import (
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
)

const testFeedLimit = 64 << 10

// testFeed is a feed with no host. It counts its watches, and names the subscribers that it drops.
type testFeed struct {
	*feed
	watches int
	dropped map[string]bool
}

func newTestFeed() *testFeed {
	f := &testFeed{dropped: map[string]bool{}}
	f.feed = newFeed(func(string, func([]session.Event)) func() {
		f.watches++
		return func() { f.watches-- }
	}, nil, testFeedLimit)
	return f
}

// follow subscribes to a user's events, or to everybody's as "all".
func (f *testFeed) follow(name string) *subscriber {
	to := audience{user: name}
	if name == "all" {
		to = everybody
	}
	return f.subscribe(to, nil, func() { f.dropped[name] = true })
}

// say publishes about so many KiB of a user's text.
func (f *testFeed) say(user string, kib int) {
	delta := session.Delta{PartRef: session.PartRef{Kind: session.TextPart}, Text: strings.Repeat("x", 850)}
	for range kib {
		f.publish([]session.Event{{Session: "ses_" + user, User: user, Data: delta}})
	}
}

// backlogOf takes all that waits for s, and returns it with the channel that tells of more.
func backlogOf(s *subscriber) (text string, grown <-chan struct{}) {
	for grown == nil {
		grown = s.drain(func(frames []byte) { text += string(frames) })
	}
	return text, grown
}

func TestAUsersEventsLeaveOtherUsersSubscribersAlone(t *testing.T) {
	f := newTestFeed()
	ada, bob, all := f.follow("ada"), f.follow("bob"), f.follow("all")
	_, wakeBob := backlogOf(bob)
	f.say("ada", 10)
	own, _ := backlogOf(ada)
	everybodys, _ := backlogOf(all)
	equal(t, "ada's events", strings.Count(own, `"sessionID":"ses_ada"`), 10)
	equal(t, "everybody's events", everybodys, own)

	f.say("ada", 200)
	equal(t, "dropped by ada's flood", f.dropped, map[string]bool{"ada": true, "all": true})
	select {
	case <-wakeBob:
		t.Error("ada's events have woken bob")
	default:
	}
	f.say("bob", 1)
	<-wakeBob
	own, _ = backlogOf(bob)
	equal(t, "bob's events, and ada's among them", []int{strings.Count(own, "data: "), strings.Count(own, "ada")}, []int{1, 0})
}

func TestAllUsersBacklogsHaveALimit(t *testing.T) {
	f := newTestFeed()
	f.follow("modest")
	f.say("modest", 10)
	const users = 4 * maxFullLanes
	for i := range users {
		user := fmt.Sprint("user", i)
		f.follow(user)
		f.say(user, 55)
	}
	var held int64
	for _, l := range f.lanes {
		held += l.backlog()
	}
	if held > (maxFullLanes+1)*testFeedLimit || held < (maxFullLanes-1)*testFeedLimit {
		t.Errorf("%d bytes wait for subscribers", held)
	}
	equal(t, "the subscriber who is least behind is dropped", f.dropped["modest"], false)
}

func TestAGapDropsThoseWhoMissTheEvent(t *testing.T) {
	f := newTestFeed()
	f.follow("ada")
	f.follow("all")
	bob := f.follow("bob")
	f.dropAll("ada")
	equal(t, "dropped", f.dropped, map[string]bool{"ada": true, "all": true})
	bob.leave()
	equal(t, "watches", f.watches, 0)
}
