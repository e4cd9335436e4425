package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/troupe/troupe/cluster/internal/broker"
	"github.com/troupe/troupe/cluster/internal/member"
	"github.com/troupe/troupe/cluster/internal/replog"
	"github.com/troupe/troupe/cluster/internal/wire"
)

// store stands in for JetStream: logs that are always consistent, and that a
// node may be unable to reach.
type store struct {
	mu      sync.Mutex
	id      string
	logs    map[string][]broker.Message
	seqs    map[string]uint64
	changed chan struct{}
}

func newStore(id string) *store {
	return &store{id: id, logs: map[string][]broker.Message{}, seqs: map[string]uint64{}, changed: make(chan struct{})}
}

func (s *store) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
	close(s.changed)
	s.changed = make(chan struct{})
}

// when runs try, under the lock, until it reports true.
func (s *store) when(ctx context.Context, try func() bool) error {
	for ctx.Err() == nil {
		s.mu.Lock()
		done, changed := try(), s.changed
		s.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// link is one node's way to the store and to the others. The store's lock guards
// its faults.
type link struct {
	*store
	world   *world
	address string
	// receive and hear are how the node takes messages and broadcasts.
	receive func(*wire.Envelope)
	hear    func([]byte)
	// cut stops everything, and lagging only what the node follows.
	cut, lagging bool
	// intercept may take an append over.
	intercept func(key string, land func() (uint64, error)) (uint64, error)
	// lose says which of the node's messages to others are lost. It may also change them.
	lose func(*wire.Envelope) bool
}

// fakeBroker is a link as a node's broker.
type fakeBroker struct{ *link }

func (b fakeBroker) Open(_ context.Context, name string, _ bool) (replog.Log, error) {
	return &fakeLog{link: b.link, name: name}, nil
}

func (fakeBroker) Failed() <-chan error        { return nil }
func (fakeBroker) Close(context.Context) error { return nil }

func (b fakeBroker) Listen(hear func([]byte)) (func(), error) {
	b.change(func() { b.hear = hear })
	return func() {}, nil
}

func (b fakeBroker) Broadcast(data []byte) {
	for _, other := range b.world.links() {
		b.mu.Lock()
		hear := other.hear
		b.mu.Unlock()
		if other != b.link && hear != nil {
			hear(data)
		}
	}
}

// fakeNetwork is a link as a node's network. It delivers at once, and encodes as the real one does.
type fakeNetwork struct{ *link }

func (fakeNetwork) SetMembers([]member.Member) {}
func (fakeNetwork) Close()                     {}

func (n fakeNetwork) Listen(receive func(*wire.Envelope)) error {
	n.change(func() { n.receive = receive })
	return nil
}

func (n fakeNetwork) Send(address string, sent *wire.Envelope) {
	var e wire.Envelope
	data, err := proto.Marshal(sent)
	if err := errors.Join(err, proto.Unmarshal(data, &e)); err != nil {
		panic(err)
	}
	for _, other := range n.world.links() {
		n.mu.Lock()
		receive := other.receive
		reachable := other.address == address && receive != nil && !n.cut && !other.cut
		lost := reachable && n.lose != nil && n.lose(&e)
		n.mu.Unlock()
		if reachable && !lost {
			receive(&e)
		}
	}
}

type fakeLog struct {
	*link
	name     string
	position uint64
}

func (l *fakeLog) ID() string { return l.id }

func (l *fakeLog) Health(context.Context) (broker.Health, error) {
	return broker.Health{Leader: "a:1"}, nil
}

func (l *fakeLog) Verify(context.Context) ([]string, error) { return nil, nil }

func (l *fakeLog) Append(ctx context.Context, key string, after uint64, data []byte, replace bool) (uint64, error) {
	time.Sleep(time.Millisecond) // so that a loop of appends moves the clock
	var intercept func(string, func() (uint64, error)) (uint64, error)
	if err := l.when(ctx, func() bool { intercept = l.intercept; return !l.cut }); err != nil {
		return 0, err
	}
	land := func() (seq uint64, err error) {
		l.change(func() {
			var last uint64
			for _, m := range l.logs[l.name] {
				if m.Key == key {
					last = m.Seq
				}
			}
			if key != "" && last != after {
				err = broker.ErrMismatch
				return
			}
			if replace {
				l.logs[l.name] = slices.DeleteFunc(l.logs[l.name], func(m broker.Message) bool { return m.Key == key })
			}
			l.seqs[l.name]++
			seq = l.seqs[l.name]
			l.logs[l.name] = append(l.logs[l.name], broker.Message{Seq: seq, Key: key, Data: data})
		})
		return seq, err
	}
	if intercept != nil {
		return intercept(key, land)
	}
	return land()
}

func (l *fakeLog) Barrier(ctx context.Context) (uint64, error) {
	return l.Append(ctx, "", 0, nil, false)
}

func (l *fakeLog) after(seq uint64) []broker.Message {
	i, _ := slices.BinarySearchFunc(l.logs[l.name], seq+1, func(m broker.Message, seq uint64) int { return cmp.Compare(m.Seq, seq) })
	return slices.Clone(l.logs[l.name][i:])
}

func (l *fakeLog) Read(ctx context.Context, key string, after, upTo uint64, visit func(broker.Message) error) error {
	var messages []broker.Message
	err := l.when(ctx, func() bool { messages = l.after(after); return !l.cut })
	for _, m := range messages {
		if err == nil && m.Key == key && m.Seq <= upTo {
			err = visit(m)
		}
	}
	return err
}

func (l *fakeLog) Follow(ctx context.Context, after uint64, apply func(broker.Message) error) error {
	for {
		var messages []broker.Message
		if err := l.when(ctx, func() bool { messages = l.after(after); return len(messages) > 0 && !l.cut && !l.lagging }); err != nil {
			return err
		}
		for _, m := range messages {
			after = m.Seq
			if m.Key != "" {
				if err := apply(m); err != nil {
					return err
				}
			}
		}
		l.change(func() { l.position = after })
	}
}

func (l *fakeLog) WatchLive(ctx context.Context, hear func(broker.Message) error) error {
	l.mu.Lock()
	now := l.seqs[l.name]
	l.mu.Unlock()
	feed := &fakeLog{link: &link{store: l.store}, name: l.name}
	return feed.Follow(ctx, now, hear)
}

func (l *fakeLog) Await(ctx context.Context, seq uint64) error {
	return l.when(ctx, func() bool { return l.position >= seq })
}
