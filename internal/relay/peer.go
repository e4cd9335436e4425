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

// A closeReason is the code and the text that a socket is closed with.
type closeReason struct {
	code websocket.StatusCode
	text string
}

var (
	closeLost                 = closeReason{websocket.StatusGoingAway, "connection lost"}
	closeReplaced             = closeReason{wire.CloseReplaced, wire.ReasonReplaced}
	closeHeartbeatTimeout     = closeReason{wire.CloseHeartbeatTimeout, wire.ReasonHeartbeatTimeout}
	closeRevoked              = closeReason{wire.CloseUnauthorized, "token revoked"}
	closeTooManyFrames        = closeReason{wire.CloseOverloaded, "too many frames"}
	closeTooSlow              = closeReason{wire.CloseOverloaded, "too slow to keep up"}
	closeTooManyConnections   = closeReason{wire.CloseOverloaded, "too many connections"}
	closeTooManySubscriptions = closeReason{wire.CloseOverloaded, "too many subscriptions"}
	closeStoreFailed          = closeReason{websocket.StatusInternalError, "the relay's store failed"}
)

// A peer is the socket of a host or a viewer. Its send and end methods never block, so a hub
// can call them with its lock held.
type peer struct {
	id      string // the connectionId
	token   store.Token
	socket  *websocket.Conn
	limiter *rate.Limiter
	log     *zap.Logger

	wake chan struct{} // tells the write loop that the queue has frames
	done chan struct{} // closed by end

	mu     sync.Mutex
	queue  [][]byte
	queued int // bytes, including the frames being written
	reason closeReason
}

func (p *peer) send(f wire.Frame) { p.sendText(wire.JSON(f)) }

func (p *peer) sendText(text []byte) {
	p.mu.Lock()
	full := p.queued+len(text) > maxQueueBytes
	if !full && !p.ended() {
		p.queue = append(p.queue, text)
		p.queued += len(text)
	}
	p.mu.Unlock()
	if full {
		p.end(closeTooSlow)
		return
	}
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// end makes run close the socket. Only the first call has an effect.
func (p *peer) end(reason closeReason) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.ended() {
		p.reason = reason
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
	p.log.Info("disconnected", zap.String("reason", p.reason.text))
	_ = p.socket.Close(p.reason.code, p.reason.text) // This frees the socket, even if it fails.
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
			if p.ended() {
				return
			}
			if err := p.socket.Write(context.Background(), websocket.MessageText, text); err != nil {
				p.end(closeLost)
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
		if err != nil {
			p.end(closeLost)
			return
		}
		allowed := p.limiter.AllowN(time.Now(), cost(&f, size))
		if !allowed {
			p.end(closeTooManyFrames)
			return
		}
		if f.Type != "" {
			receive(&f)
		}
	}
}

var (
	errOversized = errors.New("a frame is too large")
	errNotText   = errors.New("a frame is not text")
)

// next reads a frame. An invalid frame is no error: it is returned with an empty type,
// so that it still counts against the rate limit.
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
		discarded, err := io.Copy(io.Discard, r)
		if err != nil {
			return f, 0, err
		}
		size += int(discarded)
		f = oversizedFrame(text)
		invalid = errOversized
	case kind != websocket.MessageText:
		invalid = errNotText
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

// oversizedFrame takes the start of a frame that is too large. For a response it returns a
// frame of typeOversized with the response's id, and otherwise an invalid frame.
func oversizedFrame(start []byte) wire.Frame {
	if gjson.GetBytes(start, "type").Str != wire.TypeResponse {
		return wire.Frame{}
	}
	return wire.Frame{Type: typeOversized, ID: gjson.GetBytes(start, "id").Str}
}

// keepAlive ends a peer that stops answering WebSocket pings. They suit viewers better than
// ping frames, because a browser answers them even for a page that it has suspended.
func (p *peer) keepAlive() {
	for {
		select {
		case <-time.After(viewerPingInterval):
		case <-p.done:
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), viewerPingInterval)
		if err := p.socket.Ping(ctx); err != nil {
			p.end(closeLost)
		}
		cancel()
	}
}
