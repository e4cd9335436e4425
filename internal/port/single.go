package port

import (
	"context"
	"io"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

// Single returns a cluster of one. It owns every session, performs every call itself, and
// gives events straight to publish, on the caller's goroutine.
func Single(journal *persistence.Journal, publish func(events []session.Event, busy bool)) Node {
	return Node{
		Journal:    SingleJournal(journal),
		Ownership:  singleOwnership{},
		Router:     singleRouter{},
		Broadcast:  singleBroadcast{publish},
		Leader:     singleLeader{},
		Membership: singleMembership{},
		Admin:      singleAdmin{},
		Peers:      singlePeers{},
		Messenger:  singleMessenger{{}},
	}
}

// SingleJournal returns the journal of a cluster of one.
func SingleJournal(journal *persistence.Journal) Journal { return singleJournal{journal} }

// singleJournal has no other writer, and no append of it is under way once it has returned.
type singleJournal struct{ *persistence.Journal }

func (singleJournal) CanAppend(string) error { return nil }
func (singleJournal) Settle(string) error    { return nil }
func (singleJournal) CatchUp() error         { return nil }

func (j singleJournal) Due(visit func(stream string, note []byte)) error { return j.Recoverable(visit) }

type singleOwnership struct{}

func (singleOwnership) Claim(string) (bool, error) { return true, nil }
func (singleOwnership) Owns(string) error          { return nil }
func (singleOwnership) Release(string) error       { return nil }
func (singleOwnership) Favoured(string) bool       { return true }
func (singleOwnership) TakesSessions() bool        { return true }
func (singleOwnership) NeedsDirectory() bool       { return false }
func (singleOwnership) Transferable() bool         { return false }

type singleRouter struct{}

func (singleRouter) Route(ctx context.Context, call SessionCall) error {
	return call.Perform(ctx, false)
}
func (singleRouter) Post(_ context.Context, call SessionCall) { call.Enqueue() }
func (singleRouter) MayArriveLate() bool                      { return false }

type singleBroadcast struct {
	publish func(events []session.Event, busy bool)
}

func (b singleBroadcast) Committed(events []session.Event, busy bool) { b.publish(events, busy) }
func (b singleBroadcast) Deltas(events []session.Event)               { b.publish(events, true) }
func (singleBroadcast) PublishesInDoubt() bool                        { return false }

type singleLeader struct{}

func (singleLeader) Lead(ctx context.Context, _ string, work func(context.Context) error) error {
	return work(ctx)
}

type singleMembership struct{}

func (singleMembership) Start()               {}
func (singleMembership) Failed() <-chan error { return nil }
func (singleMembership) Ready() error         { return nil }
func (singleMembership) Retire()              {}
func (singleMembership) Suspend()             {}
func (singleMembership) Close() error         { return nil }
func (singleMembership) ID() string           { return "" }
func (singleMembership) Address() string      { return "" }

func (singleMembership) OnJoin(context.Context, func() bool) {}

type singleAdmin struct{}

func (singleAdmin) Status(context.Context) Status {
	return Status{Quorum: true, Nodes: []NodeStatus{}, Logs: []LogStatus{}}
}

func (singleAdmin) VerifyReplicas(context.Context, func()) ([]string, error) { return nil, nil }
func (singleAdmin) Drain(context.Context, Drain) error                       { return ErrSingleNode }
func (singleAdmin) Draining() bool                                           { return false }

func (singleAdmin) DrainStatus(context.Context, string) (DrainStatus, error) {
	return DrainStatus{}, ErrSingleNode
}

type singlePeers struct{}

func (singlePeers) Home(string) string { return "" }
func (singlePeers) Others() []string   { return nil }
func (singlePeers) Voters() []string   { return nil }
func (singlePeers) Serve(PeerHandler)  {}

func (singlePeers) Forward(context.Context, string, []byte) (io.ReadCloser, error) {
	return nil, ErrSingleNode
}

// singleMessenger is the list of nodes, which has one with no address.
type singleMessenger []Peer

func (m singleMessenger) Nodes() []Peer          { return m }
func (singleMessenger) Tell(string, []byte)      {}
func (singleMessenger) Messages() <-chan Message { return nil }
