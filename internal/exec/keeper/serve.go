package keeper

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/base/fdpass"
	"github.com/troupe/troupe/internal/exec/process"
	"github.com/troupe/troupe/internal/secret"
)

// A keeper is the state of the keeper process.
type keeper struct {
	processes *process.Manager
	secrets   *secret.List
	log       *zap.Logger
	logs      logQueue
	// sharedBlocks counts held output against maxSharedBlocks.
	sharedBlocks atomic.Int64
	renewed      await.Flag
	// waitUntil is when the wait for a host ends. Only serve uses it.
	waitUntil time.Time
	// remains is that of the latest host. It is empty if that has quit, and so needs nothing more.
	remains remains

	mu    sync.Mutex
	host  *host            // nil while there is none
	trees map[string]*tree // those that a host can name, by marker
	live  map[*tree]bool   // those that are started and not yet seen gone, also if released
	lease deadline
}

func newKeeper(self process.ID) *keeper {
	k := &keeper{
		secrets: secret.NewList(),
		logs:    make(logQueue, maxLogLines),
		renewed: await.NewFlag(),
		trees:   map[string]*tree{},
		live:    map[*tree]bool{},
	}
	k.log = k.logs.logger()
	k.processes = process.NewManager(process.Options{Owner: self, Logger: k.log})
	return k
}

// A host is the keeper's end of one host's connection.
type host struct {
	conn  *conn
	hello request
	settings
	// present ends when the host has gone.
	present context.Context
	starts  sync.WaitGroup
	leased  bool // it has sent a lease; under keeper.mu
}

// greet reads a hello. Without one it closes c, and returns nil.
func greet(c *conn) *host {
	h := &host{conn: c}
	if err := c.receive(&h.hello); err != nil || h.hello.Settings == nil {
		c.close()
		return nil
	}
	h.settings = *h.hello.Settings
	return h
}

// answer blocks while the host does not read.
func (h *host) answer(to request, r reply) {
	if to.ID != 0 {
		r.ID = to.ID
		_ = h.conn.send(r) // serve finds out that the host has gone.
	}
}

// serve carries out all that h sends, and returns how long to wait for the next host.
func (k *keeper) serve(h *host) (wait time.Duration) {
	var leave context.CancelFunc
	h.present, leave = context.WithCancel(context.Background())
	k.processes.SetGrace(h.Grace)
	if !h.Visit {
		k.processes.SetLimits(h.Limits)
	}
	k.remains = remains(h.Remains)
	k.hostCame(h)
	h.answer(h.hello, reply{Protocol: protocolVersion, States: k.states(nil)})
	go k.sendLogs(h)

	// An upgraded host, like one that replaces its keeper, stays in the cgroup where it is.
	stays := false
	for last := false; !last; {
		var r request
		if h.conn.receive(&r) != nil {
			break
		}
		last = k.handle(h, r)
		stays = last && r.Op != opQuit
	}
	if !stays && !h.Visit {
		k.processes.ReleaseLimits()
	}
	leave()
	h.conn.close()
	k.processes.SetGrace(h.Grace) // The host's hurry ends with it.
	k.hostLeft()
	h.starts.Wait()
	if k.idle() {
		return 0
	}
	if !h.Visit {
		k.waitUntil = time.Now().Add(h.Reattach)
	}
	return time.Until(k.waitUntil)
}

// handle begins a request, and reports whether it is the host's last. What decides a marker's
// state is done before it returns. Nothing that waits is, since a lease may be next in line.
func (k *keeper) handle(h *host, r request) (last bool) {
	switch {
	case r.Op == opQuit, (r.Op == opLeave || r.Op == opRetire) && k.idle():
		h.Reattach = 0
		k.remains = ""
		h.answer(r, reply{Parting: keeperExits})
		return true
	case r.Op == opLeave:
		h.Reattach = r.Reattach
		h.answer(r, reply{Parting: keeperStays})
		return true
	}
	files, err := h.conn.takeFiles(r.Files)
	finish := failed(err)
	if err == nil {
		finish = k.begin(h, r, files)
	}
	go func() {
		answer := finish()
		fdpass.CloseAll(files)
		h.answer(r, answer)
	}()
	return false
}

// A step is the rest of a request, which may wait.
type step func() reply

func failed(err error) step { return func() reply { return reply{Failure: failureOf(err)} } }

func (k *keeper) begin(h *host, r request, files []*os.File) step {
	switch r.Op {
	case opPing, opRetire:
	case opSecrets:
		k.secrets.AddRecent(convert[string](r.Secrets)...) // The host sends all that it has, each time.
	case opLease:
		k.renew(r.Lease)
	case opHurry:
		k.processes.Hurry()
	case opKillAll:
		return k.killAll()
	case opReserve:
		k.reserve(r.Marker)
	case opStart:
		return k.start(h, r, files)
	case opAttach:
		return k.attach(r.Marker, files)
	case opDetach:
		k.detach(r.Marker)
	case opAlive, opWait, opStop:
		return k.beginOnTree(h, r)
	case opHeld:
		states := k.states(r.Markers)
		return func() reply { return reply{States: states} }
	case opRelease:
		k.release(r.Markers)
	case opReap:
		return k.reap(r.Markers)
	case opDial:
		return func() reply { return reply{Failure: failureOf(k.dial(h.present, r, files))} }
	default:
		return failed(fmt.Errorf("%w, and does not know the operation %q", errOlder, r.Op))
	}
	return failed(nil)
}

func (k *keeper) sendLogs(h *host) {
	for {
		select {
		case line := <-k.logs:
			_ = h.conn.send(reply{Log: line}) // A line is not worth keeping for the next host.
		case <-h.present.Done():
			return
		}
	}
}

func (k *keeper) hostCame(h *host) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.host = h
	for _, t := range k.trees {
		k.awaitClaim(t)
	}
}

// hostLeft ends the trees that are not durable, and lets the others go on with nobody following.
func (k *keeper) hostLeft() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.host = nil
	for _, t := range k.trees {
		t.claims = 0
		for _, r := range t.roots {
			r.output.unfollow()
		}
		if !t.durable {
			k.abandon(t)
		}
	}
}

// idle reports whether no host could name a tree.
func (k *keeper) idle() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return len(k.trees) == 0
}

// shutDown returns when every tree is gone.
func (k *keeper) shutDown() {
	k.mu.Lock()
	for _, t := range k.trees {
		k.abandon(t)
	}
	k.mu.Unlock()
	_ = k.processes.Close() // The next keeper removes a cgroup that is left.
}
