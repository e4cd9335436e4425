package uplink

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/relay/wire"
)

func TestEventsOnTopOfAnySnapshotAddUpToTheWholeText(t *testing.T) {
	r, id := connected(t)
	r.subscribe(id)
	r.say(id, "count")
	for r.subscribe(id).Get("status").Str != "idle" {
	}
	whole := strings.Split(r.story(id), " | ")[1]
	events := r.events("")
	for i, from := range events {
		if from.Event != wire.EventSnapshot {
			continue
		}
		// A viewer applies deltas, and replaces all with a later snapshot.
		text := gjson.GetBytes(from.Data, `messages.#(type=="assistant").content.0.text`).Str
		for _, e := range events[i+1:] {
			if e.Event == wire.EventSnapshot {
				break
			}
			if e.Event == protocol.EventTextDelta {
				text += gjson.GetBytes(e.Data, "delta").Str
			}
			if e.Event == protocol.EventTextEnded && text != whole || !strings.HasPrefix(whole, text) {
				t.Fatalf("after the snapshot at %d, the text is %q", i, text)
			}
		}
	}
}

func TestACutLetsThroughOnlyWhatItsSnapshotLacked(t *testing.T) {
	part := session.PartRef{Message: "msg_1", Kind: session.TextPart}
	delta := func(offset int, text string) session.Data {
		return session.Delta{PartRef: part, Offset: offset, Text: text}
	}
	c := syncPoint{seq: 5, streamed: map[session.PartRef]int{part: 4}}
	var got []string
	for _, e := range []session.Event{
		{Seq: 2, Data: delta(0, "an earlier attempt")}, {Seq: 4, Data: session.StepStarted{}}, {Seq: 5, Data: session.PartStarted{}},
		{Seq: 5, Data: delta(0, "ab")}, {Seq: 5, Data: delta(2, "cdef")}, {Seq: 5, Data: delta(6, "gh")},
		{Seq: 6, Data: session.StepStarted{}}, {Seq: 7, Data: delta(0, "again")},
	} {
		if c.trim(&e) {
			d, _ := e.Data.(session.Delta)
			got = append(got, fmt.Sprint(e.Seq, d.Text))
		}
	}
	equal(t, got, []string{"5ef", "5gh", "6", "7again"})
}

func TestASubscriptionReplaysWhatIsOpenAndFollowsDescendants(t *testing.T) {
	r, id := connected(t)
	r.say(id, "delegate")
	r.awaitClaim(id, "permission")
	r.say(id, "later")
	request := r.status(id).Requests[0]
	shot := r.subscribe(id)
	equal(t, shot.Get(`[session.title,status,truncated,messages.#.type,permissions.#.id,forms]`).Raw,
		`["Mine","busy",false,["user","assistant"],["`+request.ID+`"],[]]`)
	equal(t, gjson.GetBytes(r.event(protocol.EventEnqueued, 1).Data, "item.payload.text").Str, "later")
	created, asked := r.event("session.created", 1), r.event("permission.asked", 1)
	equal(t, gjson.GetBytes(created.Data, "info.parentID").Str, id)
	equal(t, []string{asked.SessionID, asked.ParentSessionID, gjson.GetBytes(asked.Data, "id").Str}, []string{request.Session, id, request.ID})

	equal(t, r.command(wire.PermissionRespond, id, `{"requestID":"`+request.ID+`","reply":"once"}`), "{}")
	for i, want := range [][]string{{request.Session, id}, {id, ""}} {
		ended := r.event(protocol.EventExecutionSucceeded, i+1)
		equal(t, []string{ended.SessionID, ended.ParentSessionID}, want)
	}
	// So is a child that is born later.
	r.say(id, "delegate")
	if asked := r.event("permission.asked", 2); asked.SessionID == request.Session || asked.ParentSessionID != id {
		t.Errorf("the second child's request is %s", wire.JSON(asked))
	}
}

func TestAViewerGetsARequestsPreviewOrIsToldThatItIsTooLarge(t *testing.T) {
	r, id := connected(t)
	r.subscribe(id)
	r.say(id, "delegate")
	asked := gjson.ParseBytes(r.event("permission.asked", 1).Data)
	equal(t, asked.Get("metadata.command").Str, "echo asked")
	equal(t, r.command(wire.PermissionRespond, id, `{"requestID":"`+asked.Get("id").Str+`","reply":"once"}`), "{}")

	r.say(id, "ask at length")
	equal(t, gjson.GetBytes(r.event("permission.asked", 2).Data, "metadata").Raw, `{"tooLarge":true}`)
	equal(t, r.subscribe(id).Get("permissions.#.metadata").Raw, `[{"tooLarge":true}]`)
}

func TestAQuestionIsReplayedInBothShapes(t *testing.T) {
	r, id := connected(t)
	r.say(id, "question")
	r.awaitClaim(id, "question")
	form := r.subscribe(id).Get("forms.0.id").Str
	equal(t, gjson.GetBytes(r.event("question.asked", 1).Data, "[id,questions.0.question,questions.0.options.#.label]").Raw,
		`["`+form+`","Which?",["A","B"]]`)
}

func TestOnlySubscribedSessionsAreForwarded(t *testing.T) {
	r, id := connected(t)
	left, detached := r.create("Left"), r.create("Detached")
	equal(t, r.command(wire.ExitCLI, detached, bare), "{}")
	r.subscribe(left)
	r.relay.send(wire.Frame{Type: wire.TypeUnsubscribe, SessionID: left})
	r.relay.send(wire.Frame{Type: wire.TypeSubscribe, SessionID: "ses_elsewhere"})
	r.relay.send(wire.Frame{Type: wire.TypeSubscribe, SessionID: detached})
	r.subscribe(id)
	for _, each := range []string{left, detached, id} {
		r.rename(each, "Renamed")
	}
	r.event(protocol.EventRenamed, 1)
	var got []string
	for _, e := range r.events("") {
		got = append(got, e.Event+" "+e.SessionID)
	}
	equal(t, got, []string{"troupe.snapshot " + left, "troupe.snapshot " + id, "session.renamed " + id})
}

func TestALateForwarderKeepsASubscriptionThatWasRenewed(t *testing.T) {
	u := &uplink{feed: feed{grown: await.NewFlag()}}
	u.feed.subscribe("s")
	_, first := u.feed.take()
	s := first[0]
	s.root = "s"
	u.feed.release(s)

	// The session is detached and attached again, and then the forwarder catches up.
	u.feed.add([]session.Event{{Session: "s", Seq: 1, Data: session.Detached{}}})
	u.feed.subscribe("s")
	events, _ := u.feed.take()
	u.forward(events[0])
	equal(t, u.feed.subscribed(), []string{"s"})

	// It comes back while a snapshot is failing.
	u.feed.release(s)
	u.feed.take()
	u.feed.subscribe("s")
	u.feed.abandon(s)
	equal(t, u.feed.subscribed(), []string{"s"})
	u.feed.release(s)
	u.feed.take()
	u.feed.abandon(s)
	equal(t, len(u.feed.subscribed()), 0)
}

func TestWhatIsTooLargeForAFrameLeadsToATruncatedSnapshot(t *testing.T) {
	r, id := connected(t)
	r.subscribe(id)
	r.prompt(id, strings.Repeat("x", wire.MaxFrameBytes))
	r.event(wire.EventSnapshot, 2)
	r.story(id)
	r.say(id, "small")
	r.story(id)
	r.until("a snapshot of the end", func() bool {
		return r.subscribe(id).Get("[truncated,messages.#.type]").Raw == `[true,["idle","user","assistant","idle"]]`
	})
}

// slowNode holds up the snapshots of one session, as if its node had died.
type slowNode struct {
	port.Relayed
	session       string
	asked, answer chan struct{}
}

func (n slowNode) Moment(ctx context.Context, id string, visit func(session.Message) bool) (port.Moment, error) {
	moment, err := n.Relayed.Moment(ctx, id, visit)
	if id == n.session {
		close(n.asked)
		<-n.answer
	}
	return moment, err
}

func TestASessionThatDoesNotAnswerHoldsUpNoOther(t *testing.T) {
	r := newRig(t)
	slow, other := r.create("Slow"), r.create("Other")
	node := slowNode{r.ports.Relayed, slow, make(chan struct{}), make(chan struct{})}
	answer := sync.OnceFunc(func() { close(node.answer) })
	defer answer()
	r.ports.Relayed = node
	r.start()
	r.caughtUp()
	r.relay.send(wire.Frame{Type: wire.TypeSubscribe, SessionID: slow})
	<-node.asked
	r.rename(slow, "Renamed meanwhile")
	r.subscribe(other)
	r.rename(other, "Renamed")
	equal(t, r.event(protocol.EventRenamed, 1).SessionID, other)

	answer()
	equal(t, r.event(protocol.EventRenamed, 2).SessionID, slow)
	equal(t, r.events("")[2].Event, wire.EventSnapshot)
}

// drain takes all that the feed has, as a forwarder with instant snapshots would.
func (f *feed) drain() (sessions []string, snapshots int) {
	for {
		events, stale := f.take()
		for _, e := range events {
			sessions = append(sessions, e.Session)
		}
		if len(stale) == 0 {
			return sessions, snapshots
		}
		for _, s := range stale {
			snapshots++
			f.release(s)
		}
	}
}

func TestAViewerGetsAnAttachmentThatFitsAFrame(t *testing.T) {
	r, id := connected(t)
	r.subscribe(id)
	data := strings.Repeat("eHh4", 20_000)
	_, err := r.host.Prompt(r.ctx, id, actors.Prompt{Text: "look", Files: []session.File{{URI: "data:text/plain;base64," + data}}})
	must(t, err)
	equal(t, gjson.GetBytes(r.event(protocol.EventEnqueued, 1).Data, "item.payload.files.0.data").Str == data, true)
	r.story(id)
	equal(t, r.subscribe(id).Get("messages.0.files.0.data").Str == data, true)
}

func TestTheFeedsLimits(t *testing.T) {
	f := &feed{grown: await.NewFlag(), ancestors: func(id string) []string {
		if strings.HasPrefix(id, "child") {
			return []string{"1"}
		}
		return nil
	}}
	for i := range maxSubscriptions + 1 {
		f.subscribe(fmt.Sprint(i))
	}
	equal(t, f.subscribed()[0], "1")
	for i := range maxDescendants + 1 {
		f.add([]session.Event{{Session: fmt.Sprint("child", i), Data: session.Created{Setup: session.Setup{Parent: "1"}}}})
	}
	f.drain()
	equal(t, len(f.subscriptions[0].descendants), maxDescendants)
	// The oldest child has been forgotten, and its request must come all the same.
	f.add([]session.Event{{Session: "child0", Data: session.Asked{}}, {Session: "stranger", Data: session.Asked{}}})
	sessions, _ := f.drain()
	equal(t, sessions, []string{"child0"})
	// So must an import under a forgotten child, though it has no ancestors until it is done.
	f.add([]session.Event{
		{Session: "imported", Data: session.Created{Setup: session.Setup{Parent: "child1"}, Seeding: true}},
		{Session: "imported", Data: session.Copied{}},
	})
	sessions, _ = f.drain()
	equal(t, sessions, []string{"imported", "imported"})

	f.add(slices.Repeat([]session.Event{{Session: "1"}}, maxQueued+1))
	sessions, snapshots := f.drain()
	equal(t, []int{len(sessions), snapshots}, []int{1, maxSubscriptions})
}
