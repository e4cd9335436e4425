package keeper

import (
	"crypto/subtle"
	"io"
	"net"
	"os"
	"time"

	"github.com/troupe/troupe/internal/exec/process"
)

const (
	// maxCallers bounds the connections that wait to be served, and callerTimeout their wait.
	maxCallers    = 64
	callerTimeout = 5 * time.Second
	// acceptPause follows a failed accept, such as for lack of descriptors.
	acceptPause = 10 * time.Millisecond
	// folderPoll is how often a keeper with no host checks that one could still find it.
	folderPoll = 250 * time.Millisecond
)

// A listener accepts the hosts that come after the first. A nil listener accepts none.
type listener struct {
	folder folder
	token  []byte
	hosts  chan *host
}

// newListener takes over socket. It returns nil if no host could find it.
func newListener(path string, socket *os.File, self process.ID) *listener {
	defer socket.Close()
	f, err := openFolder(path)
	if err != nil {
		return nil
	}
	r, ok := f.read()
	if !ok || r.keeper() != self {
		return nil
	}
	bound, err := net.FileListener(socket)
	if err != nil {
		return nil
	}
	l := &listener{folder: f, token: []byte(r.Token), hosts: make(chan *host)}
	go l.accept(bound.(*net.UnixListener))
	return l
}

func (l *listener) accept(bound *net.UnixListener) {
	callers := make(chan struct{}, maxCallers)
	for {
		socket, err := bound.AcceptUnix()
		if err != nil {
			time.Sleep(acceptPause)
			continue
		}
		callers <- struct{}{}
		go func() {
			l.admit(socket)
			<-callers
		}()
	}
}

// admit tells nothing to a caller without the token. One with it waits for the present host to go.
func (l *listener) admit(socket *net.UnixConn) {
	token := make([]byte, len(l.token))
	_ = socket.SetReadDeadline(time.Now().Add(callerTimeout))
	_, err := io.ReadFull(socket, token)
	if err != nil || subtle.ConstantTimeCompare(token, l.token) != 1 {
		socket.Close()
		return
	}
	_ = socket.SetReadDeadline(time.Time{})
	h := greet(newConn(socket))
	if h == nil {
		return
	}
	select {
	case l.hosts <- h:
	case <-time.After(callerTimeout):
		h.answer(h.hello, reply{Failure: failureOf(errBusy), Parting: keeperStays})
		h.conn.close()
	}
}

// awaitHost returns nil if no host comes in time, if none could find the keeper any more, or
// if stop delivers first.
func (l *listener) awaitHost(wait time.Duration, stop <-chan struct{}) *host {
	if l == nil || wait <= 0 {
		return nil
	}
	timeout := time.After(wait)
	for !l.folder.erased() {
		select {
		case h := <-l.hosts:
			return h
		case <-timeout:
			return nil
		case <-stop:
			return nil
		case <-time.After(folderPoll):
		}
	}
	return nil
}

func (l *listener) close() {
	if l != nil {
		l.folder.erase()
	}
}
