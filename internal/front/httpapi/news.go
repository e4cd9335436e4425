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
	"github.com/troupe/troupe/internal/plugins"
)

const (
	// maxQueuedNewsBytes bounds what waits for one other node. The queues share their data.
	maxQueuedNewsBytes = 8 << 20
	// newsOverhead is about what an event weighs without its data.
	newsOverhead = 256
)

// pluginNews is a live event that plugins have caused. It is in no journal, so in a
// cluster its node sends it to the others.
type pluginNews struct {
	ID, Kind, Directory string
	Time                session.Millis
	Data                json.RawMessage
}

// announcePlugins passes the plugins' news on to the subscribers of every node.
func (s *Server) announcePlugins(directory string, news any) {
	var batch []pluginNews
	add := func(kind string, data any) {
		text, _ := json.Marshal(data) // What came from a plugin has been checked.
		batch = append(batch, pluginNews{
			ID: ids.New("evt_"), Kind: kind, Directory: directory, Time: session.Millis(time.Now().UnixMilli()), Data: text,
		})
	}
	switch n := news.(type) {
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
	s.publishNews(batch)
	for _, address := range s.node.Peers.Others() {
		first := s.outbox.add(address, batch)
		if first {
			go s.sendNews(address)
		}
	}
}

func (s *Server) publishNews(batch []pluginNews) {
	var burst frames
	for _, n := range batch {
		burst.addNotice(session.Event{Directory: n.Directory, Time: n.Time}, notice{id: n.ID, kind: n.Kind, data: n.Data})
	}
	s.feed.append(&burst)
}

// sendNews empties one node's queue, in order. A slow node holds up no other.
func (s *Server) sendNews(address string) {
	for {
		queue := s.outbox.take(address)
		if len(queue.news) == 0 {
			return
		}
		_, err := askPeer[none](s.life, s, address, peerMessage{News: queue.news})
		if err != nil {
			queue.dropped += len(queue.news)
		}
		if queue.dropped > 0 && s.life.Err() == nil {
			s.log.Warn("another node's subscribers miss events of plugins",
				zap.String("node", address), zap.Int("events", queue.dropped), zap.Error(err))
		}
	}
}

// newsOutbox holds the news that other nodes have yet to get.
type newsOutbox struct {
	mu     sync.Mutex
	queues map[string]*newsQueue // by address, for as long as its sender runs
}

type newsQueue struct {
	news           []pluginNews
	bytes, dropped int
}

// add reports whether the caller must start a sender for the node.
func (o *newsOutbox) add(address string, batch []pluginNews) (first bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.queues == nil {
		o.queues = map[string]*newsQueue{}
	}
	queue := o.queues[address]
	if queue == nil {
		first = true
		queue = &newsQueue{}
		o.queues[address] = queue
	}
	for _, n := range batch {
		if queue.bytes >= maxQueuedNewsBytes {
			queue.dropped++
			continue
		}
		queue.news = append(queue.news, n)
		queue.bytes += newsOverhead + len(n.Data)
	}
	return first
}

// take returns what waits for a node. If nothing does, the sender must end.
func (o *newsOutbox) take(address string) newsQueue {
	o.mu.Lock()
	defer o.mu.Unlock()
	queue := o.queues[address]
	if len(queue.news) == 0 {
		delete(o.queues, address)
	} else {
		o.queues[address] = &newsQueue{}
	}
	return *queue
}
