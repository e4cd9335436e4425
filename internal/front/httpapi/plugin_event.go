package httpapi

import (
	"encoding/json"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/plugins"
)

const (
	// maxQueuedEventBytes limits the events queued for one other node. The queues share the
	// events' data.
	maxQueuedEventBytes = 8 << 20
	// maxQueuedUserBytes is how much of that one user's events may fill, unless they are the built-in admin's.
	maxQueuedUserBytes = maxQueuedEventBytes / 4
	// eventOverheadBytes is roughly the size of an event without its data.
	eventOverheadBytes = 256
)

// liveEvent is an event that is in no journal, such as a plugin's. In a cluster its node
// sends it to the others.
type liveEvent struct {
	ID   string
	Kind string
	identity.Scope
	Time session.Millis
	Data json.RawMessage
}

// newLiveEvent returns an event of this moment, for the scope's user and for admins. It has no
// location if the scope has no directory.
func newLiveEvent(at identity.Scope, kind string, data any) liveEvent {
	text, _ := json.Marshal(data) // What came from a plugin has been checked.
	return liveEvent{ID: ids.New("evt_"), Kind: kind, Scope: at, Time: session.Millis(time.Now().UnixMilli()), Data: text}
}

// announcePlugins sends a plugin's notification as events to the subscribers of every node.
func (s *Server) announcePlugins(at identity.Scope, notification any) {
	at.Directory = s.offer.Show(at.Directory)
	var batch []liveEvent
	add := func(kind string, data any) { batch = append(batch, newLiveEvent(at, kind, data)) }
	switch n := notification.(type) {
	case plugins.Updated:
		add(protocol.EventAgents, none{})
		add(protocol.EventCommands, none{})
		if n.Plugins {
			add(protocol.EventPlugins, none{})
		}
	case plugins.Warning:
		add(protocol.EventToast, protocol.ToastData{Title: n.Plugin, Message: term.Clean(n.Message), Variant: "warning"})
	case plugins.Emitted:
		add("rpc."+n.RPC+"."+n.Event, n.Data)
	case plugins.Progress:
		step := protocol.StepRef{SessionRef: protocol.SessionRef{SessionID: n.SessionID}, AssistantMessageID: n.MessageID}
		add(protocol.EventToolProgress, protocol.ToolProgressData{StepRef: step, ID: n.ID, Metadata: n.Metadata})
	}
	s.broadcast(batch)
}

// broadcast sends events to the subscribers of every node.
func (s *Server) broadcast(batch []liveEvent) {
	s.publishLiveEvents(batch)
	for _, address := range s.node.Peers.Others() {
		first := s.outbox.add(address, batch)
		if first {
			go s.sendLiveEvents(address)
		}
	}
}

// publishLiveEvents sends events to this node's subscribers.
func (s *Server) publishLiveEvents(batch []liveEvent) {
	for _, n := range batch {
		var burst frames
		event := apiEvent{id: n.ID, kind: n.Kind, data: n.Data, unlocated: n.Directory == ""}
		burst.addEvent(session.Event{Directory: n.Directory, Time: n.Time}, event)
		s.feed.append(n.User, &burst)
	}
}

// sendLiveEvents empties one node's queue, in order. A slow node holds up no other.
func (s *Server) sendLiveEvents(address string) {
	for {
		queue := s.outbox.take(address)
		if len(queue.events) == 0 {
			return
		}
		_, err := askPeer[none](s.lifetime, s, address, peerMessage{News: queue.events})
		if err != nil {
			queue.dropped += len(queue.events)
		}
		if queue.dropped > 0 && s.lifetime.Err() == nil {
			s.log.Warn("another node's subscribers miss live events",
				zap.String("node", address), zap.Int("events", queue.dropped), zap.Error(err))
		}
	}
}

// peerOutbox holds the live events that are still to be sent to other nodes.
type peerOutbox struct {
	mu     sync.Mutex
	queues map[string]*peerQueue // by address, for as long as its sender runs
}

type peerQueue struct {
	events []liveEvent
	bytes  int
	// bytesOf has each user's part of bytes.
	bytesOf map[string]int
	dropped int
}

func newPeerQueue() *peerQueue { return &peerQueue{bytesOf: map[string]int{}} }

// isFull reports whether the queue has no room for a user's event.
func (q *peerQueue) isFull(user string) bool {
	return q.bytes >= maxQueuedEventBytes || (user != "" && q.bytesOf[user] >= maxQueuedUserBytes)
}

// add queues events for a node, and reports whether the caller must start a sender for the node.
func (o *peerOutbox) add(address string, batch []liveEvent) (first bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.queues == nil {
		o.queues = map[string]*peerQueue{}
	}
	queue := o.queues[address]
	if queue == nil {
		first = true
		queue = newPeerQueue()
		o.queues[address] = queue
	}
	for _, n := range batch {
		if queue.isFull(n.User) {
			queue.dropped++
			continue
		}
		queue.events = append(queue.events, n)
		size := eventOverheadBytes + len(n.Data)
		queue.bytes += size
		queue.bytesOf[n.User] += size
	}
	return first
}

// take empties a node's queue. If it was already empty, the sender must stop.
func (o *peerOutbox) take(address string) peerQueue {
	o.mu.Lock()
	defer o.mu.Unlock()
	queue := o.queues[address]
	if len(queue.events) == 0 {
		delete(o.queues, address)
	} else {
		o.queues[address] = newPeerQueue()
	}
	return *queue
}
