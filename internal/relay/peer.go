package relay

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/troupe/troupe/internal/relay/internal/store"
	"github.com/troupe/troupe/internal/relay/wire"
)

// An ending is the code and the reason that a socket is closed with.
type ending struct {
	code   websocket.StatusCode
	reason string
}

var (
	endLost     = ending{websocket.StatusGoingAway, "connection lost"}
	endReplaced = ending{wire.CloseReplaced, wire.ReasonReplaced}
	endSilent   = ending{wire.CloseHeartbeatTimeout, wire.ReasonHeartbeatTimeout}
	endRevoked  = ending{wire.CloseUnauthorized, "token revoked"}
	endFlood    = ending{wire.CloseOverloaded, "too many frames"}
	endSlow     = ending{wire.CloseOverloaded, "too slow to keep up"}
	endCrowded  = ending{wire.CloseOverloaded, "too many connections"}
	endGreedy   = ending{wire.CloseOverloaded, "too many subscriptions"}
	endBroken   = ending{websocket.StatusInternalError, "the relay's store failed"}
)

// A peer is the socket of a host or a viewer. Its send and end never block, so
// a hub calls them with its lock held.
type peer struct {
	id     string // the connectionId
	token  store.Token
	socket *websocket.Conn
	budget *rate.Limiter
	log    *zap.Logger

	wake chan struct{}
	done chan struct{}

	mu     sync.Mutex
	queue  [][]byte
	queued int // bytes, those being written included
	ending ending
}

func (p *peer) send(f wire.Frame) { p.sendText(wire.JSON(f)) }

func (p *peer) sendText(text []byte) {
	p.mu.Lock()
	full := p.queued+len(text) > maxQueueBytes
	if !full && !p.ended() {
		p.queue, p.queued = append(p.queue, text), p.queued+len(text)
	}
	p.mu.Unlock()
	if full {
		p.end(endSlow)
		return
	}
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// end has the socket closed. The first ending is the one that counts.
func (p *peer) end(e ending) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.ended() {
		p.ending = e
		close(p.done)
	}
}

func (p *peer) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// run hands each valid frame to receive until the peer ends. It then calls
// leave, without waiting for the other side, and closes the socket.
func (p *peer) run(receive func(*wire.Frame), leave func()) {
	var loops sync.WaitGroup
	loops.Go(func() { p.read(receive) })
	loops.Go(p.write)
	<-p.done
	leave()
	p.log.Info("disconnected", zap.String("reason", p.ending.reason))
	_ = p.socket.Close(p.ending.code, p.ending.reason) // This frees the socket, even if it fails.
	loops.Wait()
}

func (p *peer) write() {
	for {
		select {
		case <-p.wake:
		case <-p.done:
			return
		}
		p.mu.Lock()
		batch := p.queue
		p.queue = nil
		p.mu.Unlock()
		for _, text := range batch {
			if p.ended() || p.socket.Write(context.Background(), websocket.MessageText, text) != nil {
				p.end(endLost)
				return
			}
			p.mu.Lock()
			p.queued -= len(text)
			p.mu.Unlock()
		}
	}
}

func (p *peer) read(receive func(*wire.Frame)) {
	p.socket.SetReadLimit(maxDiscardBytes)
	for !p.ended() {
		f, size, err := p.next()
		switch {
		case err != nil:
			p.end(endLost)
		case !p.budget.AllowN(time.Now(), cost(&f, size)):
			p.end(endFlood)
		case f.Type != "":
			receive(&f)
		}
	}
}

var errOversized = errors.New("a frame is too large")

// next reads a frame, which has no type if it is invalid.
func (p *peer) next() (f wire.Frame, size int, err error) {
	kind, r, err := p.socket.Reader(context.Background())
	if err != nil {
		return f, 0, err
	}
	text, err := io.ReadAll(io.LimitReader(r, wire.MaxFrameBytes+1))
	if err != nil {
		return f, 0, err
	}
	size = len(text)
	var invalid error
	switch {
	case size > wire.MaxFrameBytes:
		rest, err := io.Copy(io.Discard, r)
		if err != nil {
			return f, 0, err
		}
		f, size, invalid = stump(text), size+int(rest), errOversized
	case kind != websocket.MessageText:
		invalid = errors.New("a frame is not text")
	default:
		f, invalid = wire.Decode(text)
	}
	if invalid != nil {
		p.log.Debug("dropped a frame", zap.Int("bytes", size), zap.Error(invalid))
	}
	return f, size, nil
}

// typeOversized stands in for a response that was dropped, so that its command
// fails at once. No peer can send a frame of this type.
const typeOversized = "oversized"

// stump returns what the start of an oversized frame is still good for.
func stump(start []byte) wire.Frame {
	if gjson.GetBytes(start, "type").Str != wire.TypeResponse {
		return wire.Frame{}
	}
	return wire.Frame{Type: typeOversized, ID: gjson.GetBytes(start, "id").Str}
}

// probe ends a peer that no longer answers the socket's own pings, which a
// browser does even for a page that it has put to sleep.
func (p *peer) probe() {
	for {
		select {
		case <-time.After(viewerProbe):
		case <-p.done:
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), viewerProbe)
		if p.socket.Ping(ctx) != nil {
			p.end(endLost)
		}
		cancel()
	}
}
